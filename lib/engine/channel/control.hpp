#pragma once

#include "base/linked_list.hpp"
#include "engine/channel/link.hpp"
#include "engine/core/block_store.hpp"
#include "engine/core/peer_table.hpp"
#include "wire/record.hpp"

#include <cstddef>
#include <cstdint>
#include <utility>

namespace weft::detail {

/// The sending half of the control lane. Its records need no credit, because each answers a request or is one of a few
/// that can be outstanding. The records for one peer share a frame, which leaves at the end of the turn.
class Control {
public:
    Control(Link& link, const PeerTable& peers, BlockStore& store) noexcept
        : link_(link), peers_(peers), store_(store) {}

    /// The record's item is `header`, then `data`. `flags` are `wire::ControlFlags`. A record for a failed peer is
    /// dropped.
    template <wire::Plain Header>
    void post(PeerState& peer, wire::Kind kind, const Header& header, std::uint32_t flags = 0, Bytes data = {}) {
        static_assert(sizeof(Header) == padded(sizeof(Header)));
        post_bytes(peer, kind, wire::bytes_of(header), flags, data);
    }
    void post_bytes(PeerState& peer, wire::Kind kind, Bytes header = {}, std::uint32_t flags = 0, Bytes data = {});

    /// The same for a record that should leave now, and not at the end of the turn.
    template <wire::Plain Header>
    void post_now(PeerState& peer, wire::Kind kind, const Header& header, std::uint32_t flags, Bytes data) {
        if (try_send(peer, kind, header, flags, data)) return;
        post(peer, kind, header, flags, data);
        push(peer);
    }
    /// False if the record would have to be queued.
    template <wire::Plain Header>
    bool try_send(PeerState& peer, wire::Kind kind, const Header& header, std::uint32_t flags, Bytes data) {
        if (!peer.control.records.empty() || !is_open(peer)) return false;
        SendFrame* const frame = acquire_any(peer, is_awaited(flags));
        if (frame == nullptr) return false;
        wire::store_record(frame->body(), kind, flags, data, header);
        return send(*frame, wire::record_size(sizeof(Header) + data.size()), flags, 1);
    }

    /// Bulk data, which is never queued here. Each of its records has a header, and then up to `fragment_size` bytes.
    struct Stream {
        wire::Kind kind = 0;
        std::uint32_t flags = 0;
        std::size_t header_size = 0;
        std::size_t fragment_size = 0;
        std::size_t size = 0;
        bool may_overtake = false;  // it takes the frames for control records if messages have all the others
    };
    /// Sends from `offset` on for as long as there are frames, and returns how far it has come. `write(item, offset,
    /// size)` fills in one record's item.
    template <class Write>
    std::size_t send_stream(PeerState& peer, const Stream& stream, std::size_t offset, Write write) {
        if (!is_open(peer)) return stream.size;
        while (offset < stream.size) {
            SendFrame* const frame = acquire_for(peer, stream, offset);
            if (frame == nullptr) break;
            std::size_t used = 0;
            std::size_t end = offset;
            std::uint32_t records = 0;
            do {
                const std::size_t size = std::min(stream.size - end, stream.fragment_size);
                const std::size_t item_size = stream.header_size + size;
                if (used + wire::record_size(item_size) > frame->body_limit()) break;
                std::byte* const record = frame->body() + used;
                used += wire::record_size(item_size);
                wire::store(frame->body() + used - payload_alignment, std::uint64_t{0});
                wire::store(
                    record,
                    wire::RecordHeader{stream.kind, stream.flags, static_cast<std::uint32_t>(item_size)}.pack());
                write(record + wire::record_header_size, std::exchange(end, end + size), size);
                ++records;
            } while (end < stream.size && !peer.path.local);
            const std::size_t queued = peer.control.records.empty() ? 0 : append_queued(*frame, used);
            if (!send(*frame, used + queued, stream.flags, records)) break;
            if (queued != 0) drop_front(peer);
            offset = end;
        }
        return offset;
    }

    /// Call after a change to `peer.in`.
    void consider_ack(PeerState& peer) noexcept {
        if (Link::ack_is_due(peer)) due_.add_once(peer);
    }

    void push();
    /// True if nothing is left for the peer.
    bool push(PeerState& peer);

    void on_peer_failure(PeerState& peer) noexcept;

    [[nodiscard]] bool has_unsent() const noexcept { return !due_.empty(); }

    /// Whether so much waits for the peer that its calls should not be answered yet.
    [[nodiscard]] static bool is_congested(const PeerState& peer) noexcept { return peer.control.frames > most_frames; }
    /// Whether that has ceased to hold for some peer.
    [[nodiscard]] bool is_relieved() const noexcept { return relieved_; }
    bool take_relieved() noexcept { return std::exchange(relieved_, false); }

    /// Whether the awaited records have left the provider, and so will arrive even if this worker stops polling.
    [[nodiscard]] static bool awaited_have_left(const PeerState& peer) noexcept { return peer.link.awaited == 0; }
    [[nodiscard]] bool awaited_have_left() const noexcept { return !link_.has_awaited(); }

private:
    static constexpr std::uint32_t most_frames = 2;

    static constexpr bool is_awaited(std::uint32_t flags) noexcept {
        return (flags & wire::ControlFlags::awaited) != 0;
    }
    // Nothing may follow the shutdown record, or the peer would close with input unread, which resets the connection.
    [[nodiscard]] bool is_open(const PeerState& peer) const noexcept {
        return !peer.failed() && peers_.stage < Stage::shutdown_handshake;
    }
    SendFrame* acquire_any(PeerState& peer, bool awaited) {
        SendFrame* const frame = link_.acquire(peer, Priority::bulk, awaited);
        return frame != nullptr ? frame : link_.acquire(peer, Priority::control, awaited);
    }
    SendFrame* acquire_for(PeerState& peer, const Stream& stream, std::size_t offset);
    /// Copies the peer's first queued frame behind a stream's records if it fits, and returns its size or 0.
    static std::size_t append_queued(const SendFrame& frame, std::size_t used) noexcept;
    /// Releases the frame if the provider refuses it, and returns false.
    bool send(SendFrame& frame, std::size_t size, std::uint32_t flags, std::uint32_t records);
    void drop_front(PeerState& peer) noexcept;

    Link& link_;
    const PeerTable& peers_;
    BlockStore& store_;
    LinkedList<PeerState, PeerLists::ControlDue> due_;
    bool relieved_ = false;
};

}  // namespace weft::detail
