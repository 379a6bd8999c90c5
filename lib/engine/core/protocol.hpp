#pragma once

#include "engine/core/limits.hpp"
#include "engine/core/typed_buffer.hpp"
#include "transport/transport.hpp"
#include "wire/record.hpp"

#include <weft/info.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

// Decides how data travels, from its size, its memory and the path. An operation may still choose the rendezvous
// for a reason that changes from send to send, such as a lack of credit.
namespace weft::detail {

/// What the transport to one peer can do.
struct Path {
    struct Rma {
        std::size_t limit = 0;     // bytes in one read or write; 0 if there is no RMA
        bool cancellable = false;  // either end can take its memory back at once, and the connection survives that
        // Whether one end may write to the other's memory. If a write could outlive its registration, a peer that has
        // been taken for failed could finish it in memory that is the program's again. The target reads a put instead.
        bool may_write = false;
        bool is_emulated = false;  // see `Transport::emulates_rma`
        bool reaches_devices = false;
        bool maps_devices = false;  // each end can map the other's device memory, which needs no other RMA
    };

    /// What differs between the peers of one transport.
    struct Destination {
        std::size_t rma_limit = 0;
        bool can_cancel_rma = false;
        bool is_local = false;
        bool is_self = false;
        bool is_dynamic = false;
    };

    /// Each of two peers passes the limits of the other as `theirs`.
    Path(const Transport& transport, const Limits& ours, const ReceiveLimits& theirs, const Destination& to) noexcept;

    [[nodiscard]] constexpr std::size_t eager_limit() const noexcept { return wire::eager_limit(body_limit); }

    [[nodiscard]] bool has_large_frames() const noexcept { return large_body_limit > body_limit; }

    /// The size of the equal fragments into which to cut a payload, if a record has room for `largest`. Within a host
    /// smaller ones let the receiver copy one while the sender fills the next, unless `is_busy` with earlier frames.
    [[nodiscard]] std::size_t fragment_size(std::size_t size, std::size_t largest, bool is_busy) const noexcept {
        constexpr std::size_t most_stages = 4;
        const std::size_t stages = local && !is_busy ? std::min(size / least_local_fragment, most_stages) : 0;
        const std::size_t count = std::max((size + largest - 1) / largest, stages);
        return count > 1 ? padded((size + count - 1) / count) : size;
    }

    /// The most of `size` that fills its records, if it fills any.
    [[nodiscard]] std::size_t in_whole_records(std::size_t size) const noexcept {
        return size > eager_limit() ? size - size % eager_limit() : size;
    }

    static constexpr std::size_t least_local_fragment = 4096;

    std::uint32_t body_limit;        // bytes of records in one frame
    std::uint32_t large_body_limit;  // the same in a large frame, if the path has those
    std::uint32_t tagged_limit;      // the largest tagged payload that is sent before its receive has matched
    std::uint32_t short_limit;       // the largest one that is surely a single record
    Rma rma;
    bool local;
    // Answers need no credit, so a peer from outside the job could fill this worker's memory with them.
    bool packs_gets;
};

enum class Protocol : std::uint8_t {
    eager,            // copied into one frame
    eager_fragments,  // copied into several frames, with no handshake
    rendezvous_copy,  // the receiver asks for it with CTS, and it is copied through frames
    rma,              // one end reads or writes the other's memory; for a message, that is a rendezvous too
    ipc,              // the same from one device to another, through a mapping
};

/// What the data is for.
enum class Use : std::uint8_t {
    active_message,  // also the argument or the result of a call
    tagged,
    put,
    get,  // also the read in a rendezvous, which the receiver may do by CTS instead
    collective,
    rendezvous,  // a buffer that an RTS names, whatever its size
};

/// A tagged send of up to this size does not wait for its receive. With no helper, one that has a completion still may.
inline constexpr std::size_t tagged_copy_limit = std::size_t{64} << 10U;

/// A small put is cheaper packed with its neighbours than registered and written by itself.
inline constexpr std::size_t packed_put_limit = 4096;

/// A collective step of up to this size is always eager, and one of more frames than this never is.
inline constexpr std::size_t small_step = 192;
inline constexpr std::size_t most_frames_in_step = 8;

struct ProtocolQuery {
    Use use = Use::active_message;
    std::size_t size = 0;
    MemoryKind memory = MemoryKind::host;
    bool has_deadline = false;
    std::size_t most_waiting = 1;  // of a collective's steps like this one, at a member that is late
};

/// How the data of a rendezvous moves.
constexpr Protocol select_for_transfer(const Path& path, const ProtocolQuery& data) noexcept {
    const Path::Rma& rma = path.rma;
    const bool is_on_device = data.memory == MemoryKind::device;
    // An operation with a deadline must get its memory back on time, which most providers cannot promise.
    if (is_on_device && rma.maps_devices && !data.has_deadline) return Protocol::ipc;
    const bool is_reached = is_on_device ? rma.reaches_devices : data.memory == MemoryKind::host;
    return rma.limit != 0 && is_reached && (!data.has_deadline || rma.cancellable) ? Protocol::rma
                                                                                   : Protocol::rendezvous_copy;
}

// A small get is packed with its neighbours, and so is its answer, unless the fabric can read without the target.
constexpr Protocol select_for_get(const Path& path, std::size_t size, Protocol transfer) noexcept {
    constexpr std::size_t packed_get_limit = 256;
    const bool needs_target = transfer != Protocol::rma || path.rma.is_emulated;
    return size <= packed_get_limit && path.packs_gets && needs_target ? Protocol::eager : transfer;
}

// The target fetches a large put from a device, since the rendezvous overlaps the copies with the frames.
constexpr Protocol select_for_put(const Path& path, const ProtocolQuery& data, Protocol transfer,
                                  Protocol in_frames) noexcept {
    // Copying this much twice costs less than the round trips of a rendezvous.
    constexpr std::size_t fragmented_put_limit = std::size_t{64} << 10U;
    if (data.size <= std::min(packed_put_limit, path.eager_limit())) return Protocol::eager;
    if (transfer == Protocol::rma && (path.rma.may_write || data.size > fragmented_put_limit)) return transfer;
    return data.memory == MemoryKind::device && path.packs_gets ? transfer : in_frames;
}

constexpr Protocol select_protocol(const Path& path, const ProtocolQuery& data) noexcept {
    // Collective steps need no credit, so these bound what a late member has to keep, in frames.
    constexpr std::size_t frames_of_early_steps = 512;
    const std::size_t frames_in_step = path.local || path.has_large_frames() ? most_frames_in_step : 4;
    // Within a host, the system call of a single copy costs more than copying this much twice.
    constexpr std::size_t least_local_rma = std::size_t{64} << 10U;

    const std::size_t size = data.size;
    const std::size_t one_frame = wire::eager_limit(path.body_limit);
    const Protocol in_frames = size <= one_frame ? Protocol::eager : Protocol::eager_fragments;
    const Protocol transfer = select_for_transfer(path, data);

    switch (data.use) {
        case Use::active_message:
            if (size <= one_frame) return Protocol::eager;
            break;
        case Use::tagged:
            if (size <= path.tagged_limit) return in_frames;
            break;
        case Use::collective:
            if (data.memory == MemoryKind::device) break;
            if (size <= small_step ||
                (size <= frames_in_step * one_frame && size * data.most_waiting <= frames_of_early_steps * one_frame))
                return in_frames;
            break;
        case Use::put: return select_for_put(path, data, transfer, in_frames);
        case Use::get: return select_for_get(path, size, transfer);
        case Use::rendezvous: break;
    }
    return transfer == Protocol::rma && path.local && size < least_local_rma ? Protocol::rendezvous_copy : transfer;
}

/// What `select_protocol` chooses on a path, for each operation and range of sizes.
std::vector<ProtocolRange> protocol_table(const Path& path, const std::string& path_name, MemoryKind memory);

}  // namespace weft::detail
