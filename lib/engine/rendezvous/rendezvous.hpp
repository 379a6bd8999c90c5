#pragma once

#include "base/log.hpp"
#include "engine/channel/control.hpp"
#include "engine/channel/link.hpp"
#include "engine/core/module.hpp"
#include "engine/core/ops.hpp"
#include "engine/rendezvous/device_cache.hpp"
#include "engine/rendezvous/records.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace weft::detail {

using Rts = wire::rendezvous::Rts;

/// The sender's side of a rendezvous: a buffer that the peer may fetch. It ends when the peer's FIN arrives.
class Source : public Op {
public:
    [[nodiscard]] Holder holder() const noexcept override;
    /// False for the memory of a region, which a peer reads again and again.
    [[nodiscard]] virtual bool ends_with_fin() const noexcept { return true; }

    /// Makes the source keep its own copy of the data, so that the caller has its memory back at once.
    void keep_copy_of(Parts data);
    void keep(std::vector<std::byte> data) noexcept {
        copy_ = std::move(data);
        buffer = TypedBuffer::to_read(copy_);
    }
    /// Makes the source gather from several parts, in place. They can only be fetched by CTS.
    void gather_from(Parts data);

    /// Its bytes from `offset` on, at most `size` of them, as far as they lie together.
    [[nodiscard]] Bytes piece_at(std::size_t offset, std::size_t size) const noexcept;

private:
    friend class Rendezvous;

    struct Part {
        std::size_t offset;
        Bytes bytes;
    };

    std::vector<std::byte> copy_;
    std::vector<Part> parts_;
    bool is_exposed_ = false;  // to RMA, or to a mapping
    bool is_ready_ = true;     // it waits for no event
    bool owes_second_rts_ = false;
    std::uint8_t streams_ = 0;  // CTS that are being answered
};

/// The one protocol for large data, which every kind of operation uses.
///
///   1. The sender starts a `Source`, calls `expose`, and sends the resulting RTS in a record of its own.
///   2. The receiver finds a buffer and calls `receive`. That reads the data by RMA, or else sends CTS for one chunk
///      after another, which the sender answers with data records.
///   3. The receiver sends FIN, which ends the `Source`.
///
/// A get, and a put that is an RMA write, use step 2 alone. A receiver first requests a second RTS if the buffer waits
/// for an event, or is on a device and has not been mapped yet.
class Rendezvous final : public Module {
public:
    Rendezvous(ModuleTable& table, Transport& transport, const Limits& limits, PeerTable& peers, Ops& ops,
               Control& control, Statistics& statistics, Log log)
        : Module(table, wire::rendezvous::module, wire::rendezvous::label_of),
          transport_(transport),
          peers_(peers),
          ops_(ops),
          control_(control),
          statistics_(statistics),
          log_(log),
          device_cache_(ops.devices(), transport, limits) {}

    /// What a source's own buffer is to be filled with.
    struct Blocks {
        Layout layout;
        Bytes memory;
        RegionState* region = nullptr;
    };
    /// Call before `expose`, to keep the peer from the source until the event has completed. The operation that waits
    /// is started with `spec`, and packs any `blocks` before it ends.
    void hold(Source& source, DeviceEvent event, OpSpec spec, std::optional<Blocks> blocks = {});

    /// Registers the source's buffer if `select_protocol` chooses RMA for it.
    Rts expose(Source& source);

    /// Starts a child of `parent` that fills `into` from the start of the sender's buffer, and then sends FIN with
    /// these `wire::ControlFlags`.
    void receive(Op& parent, PeerState& peer, const Rts& rts, const TypedBuffer& into, std::uint32_t fin_flags = 0);

    /// Ends the sender's `Source`. Calling it instead of `receive` declines the data. A failure is reported at the
    /// sender, in the same words.
    void send_fin(PeerState& peer, std::uint64_t source, const Status& status, std::uint32_t fin_flags = 0);

    /// Each starts a child of `parent` that copies between a buffer here and `remote` from `offset` on, with no FIN.
    /// `put` needs RMA, and returns false if that cannot be used. A frame that is sent after it has ended finds the
    /// data there.
    void get(Op& parent, const Rts& remote, std::size_t offset, const TypedBuffer& into);
    bool put(Op& parent, const Rts& remote, std::size_t offset, const TypedBuffer& from);

    /// Empty if the provider refuses, as it does at the limit on locked memory. The data can then still go in frames.
    std::optional<std::unique_ptr<Registration>> try_register(const TypedBuffer& buffer, Access access,
                                                              const PeerState* for_peer = nullptr,
                                                              LogLevel level = LogLevel::warn);

    /// A count that rises for as long as data moves to or from the peer.
    [[nodiscard]] static std::uint64_t chunks_ended(PeerState& peer);

    /// For a peer that the program has left out of a shrunk group. Its failure alone is too early: see `DeviceCache`.
    void unmap_memory_of(PeerIndex peer) { device_cache_.unmap_all(peer); }

    bool on_control(const Received& received) override;
    void explain(Explanation& explanation) override;
    void on_tick() override;
    [[nodiscard]] bool needs_tick() const override { return device_cache_.needs_tick(); }
    void after_shut_down() override { device_cache_.clear(); }

private:
    class Transfer;
    class Chunk;
    class DataStream;
    class LateRts;
    struct PeerTransfers;

    // The sender's side, in source.cpp.
    Rts expose_by_rma(Source& source, Rts rts);
    void lose(Source& source, const Status& cause);
    bool on_rts_request(PeerState& peer, const wire::rendezvous::RtsRequest& request);
    bool on_cts(PeerState& peer, const wire::rendezvous::Cts& cts);
    bool on_fin(PeerState& peer, const wire::rendezvous::Fin& fin, Bytes reason);

    // The receiver's side, in transfer.cpp.
    /// Empty if RMA is not to be used. Otherwise the registration, which is null if the buffer needs none of its own.
    std::optional<std::unique_ptr<Registration>> prepare_rma(const Op& parent, PeerState& peer, Use use,
                                                             const Rts& remote, const TypedBuffer& local);
    Transfer& start_transfer(Op& parent, PeerState& peer, std::size_t offset, const TypedBuffer& local);
    void route(Transfer& transfer, const Rts& remote, const wire::rendezvous::Exported* allocation);
    void enqueue(Transfer& transfer, const Rts& remote, std::optional<std::unique_ptr<Registration>> rma);
    bool on_rts_reply(PeerState& peer, const wire::rendezvous::RtsReply& reply);
    void start_chunks(PeerState& peer);
    [[nodiscard]] std::size_t rma_chunk_size(PeerState& peer, std::size_t offset) const noexcept;
    bool start_chunk(Transfer& transfer);
    bool start_cts_chunk(Transfer& transfer);
    Chunk& add_chunk(Transfer& transfer, std::size_t size);
    bool on_data(PeerState& peer, const wire::rendezvous::DataHeader& header, Bytes data, bool lost);

    Transport& transport_;
    PeerTable& peers_;
    Ops& ops_;
    Control& control_;
    Statistics& statistics_;
    Log log_;
    DeviceCache device_cache_;
    std::size_t chunks_ = 0;  // in flight, with all peers
    bool has_warned_ = false;
};

struct Rendezvous::PeerTransfers final : ModuleState {
    static constexpr unsigned module = wire::rendezvous::module;
    explicit PeerTransfers(const PeerState& /*peer*/) noexcept {}

    LinkedList<Transfer> queue;  // with chunks that have yet to be started
    std::uint32_t chunks = 0;    // in flight
    std::uint64_t chunks_ended = 0;
    OpId last_exposed = 0;                   // the source that the peer was last asked to read by RMA
    std::uint32_t streams = 0;               // the peer's CTS that are being answered
    std::array<std::uint32_t, 2> staging{};  // the buffers that it holds, by `Staging::Direction`
};

}  // namespace weft::detail
