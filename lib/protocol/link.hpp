#pragma once

#include "base/list.hpp"
#include "base/pages.hpp"
#include "protocol/context.hpp"
#include "transport/transport.hpp"
#include "wire/frame.hpp"

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>

namespace weft::detail {

class Link;

/// Bulk frames share the pool fairly. Control frames may take what those leave.
enum class Priority : std::uint8_t { bulk, control };

struct SendFrame final : Operation {
    SendFrame(Link& owner, std::byte* start) noexcept : link(&owner), memory(start) {}
    void on_end(const Status& status) override;

    [[nodiscard]] std::byte* body() const noexcept { return memory + sizeof(wire::FrameHeader); }

    Link* link;
    std::byte* memory;
    PeerState* peer = nullptr;
    Priority priority = Priority::bulk;
    bool awaited = false;  // a call must not return while the provider may still hold it, so it is never injected
    Departure departure;
    std::uint64_t timed_send = 0;  // its id, if one waits for the two times below
    Timestamp start;
    std::optional<Time> acknowledged;
    SendFrame* next = nullptr;
};

/// A frame that came from a worker of this job, or one that is connected.
struct Inbound {
    PeerState& peer;
    wire::Lane lane;
    std::uint32_t sequence;
    Bytes body;
    std::uint32_t buffer;  // the transport's, in which the body lies
};

/// Frames to and from the transport: their buffers, headers and tokens. It makes up for a lack of CQ data, and
/// carries a worker's frames to itself.
class Link final : private Listener {
public:
    class Receiver {
    public:
        virtual void on_inbound(const Inbound& frame) = 0;
        virtual void on_departure(PeerIndex peer, std::string_view cause) = 0;
        virtual void on_timed_frame(std::uint64_t timed_send, const SendTimestamps& stamps, const Status& status) = 0;

    protected:
        ~Receiver() = default;
    };

    Link(Context& context, Receiver& receiver);

    /// Null if the peer has its share.
    SendFrame* acquire(PeerState& peer, Priority priority, bool awaited = false) noexcept {
        std::uint32_t& held = frames_held(peer, priority);
        if (priority == Priority::bulk ? !has_bulk_share(peer) : held >= kept_for_control || free_count_ == 0)
            return nullptr;
        ++held;
        --free_count_;
        SendFrame& frame = free_.pop_front();
        frame.peer = &peer;
        frame.priority = priority;
        frame.awaited = awaited;
        frame.timed_send = 0;
        if (awaited) count_awaited(peer);
        return &frame;
    }

    void release(SendFrame& frame) noexcept;

    /// Nobody waits any more for the frames that the provider holds for a failed peer. It may never give them back.
    void abandon(PeerState& peer) noexcept;
    /// Tells a peer that is taken for failed, and may be alive. It would otherwise wait for this worker for ever.
    void dismiss(PeerState& peer);
    /// Call before writing much into a frame's body, which it spoils.
    void prepare_to_fill(SendFrame& frame, std::size_t size) const noexcept;

    /// True if the frame is gone: sent, or lost with its peer. If not, it is still the caller's.
    bool send(SendFrame& frame, wire::Lane lane, std::size_t body_size);

    std::size_t poll() {
        const std::size_t events = context_.transport.poll(*this);
        return to_self_.empty() ? events : events + receive_own();
    }

    /// Visits each peer that was told to hold back and now need not.
    template <class Visit>
    void for_each_relieved(Visit visit) {
        withheld_.drain([&](PeerState& peer) {
            if (peer.failed() || !peer.receive_credit.withholding()) return;
            withheld_.push_back(peer);
            if (!congested(peer)) visit(peer);
        });
    }

    [[nodiscard]] bool owes_receipt(const PeerState& peer) const noexcept {
        return peer.receive_credit.receipt_due() || (peer.receive_credit.withholding() && !congested(peer));
    }

    /// Counts the frames that a call waits to see leave, whether the link or its user has them.
    void count_awaited(PeerState& peer) noexcept {
        ++peer.link.awaited;
        ++awaited_;
    }
    void uncount_awaited(PeerState& peer) noexcept {
        --peer.link.awaited;
        --awaited_;
    }
    [[nodiscard]] bool has_awaited_frames() const noexcept { return awaited_ != 0; }
    [[nodiscard]] bool has_withheld() const noexcept { return !withheld_.empty(); }
    [[nodiscard]] bool has_own_frames() const noexcept { return !to_self_.empty(); }

private:
    friend struct SendFrame;

    static constexpr std::size_t kept_for_control = 2;

    // A peer's share shrinks with what is free, so that peers that have stopped reading cannot take it all. A neighbour
    // keeps its frames whenever it is not polling, so half are left for the first of each, and an eighth for other
    // hosts.
    [[nodiscard]] bool has_bulk_share(const PeerState& peer) const noexcept {
        const std::size_t claim = std::size_t{4} * peer.link.bulk_frames;
        const std::size_t kept_from_neighbour = context_.limits.send_frames / (claim == 0 ? 8 : 2);
        return claim + kept_for_control < free_count_ &&
               (claim + kept_from_neighbour < free_count_ || !context_.transport.is_local(peer.index));
    }

    static std::uint32_t& frames_held(PeerState& peer, Priority priority) noexcept {
        return priority == Priority::bulk ? peer.link.bulk_frames : peer.link.control_frames;
    }

    void on_frame(const Arrival& arrival) override;
    void on_fault(const Status& status) override;
    void on_loss(const Status& status) override;
    void on_peer_failure(PeerIndex peer, const Status& status) override {
        receiver_.on_departure(peer, status.message());
    }
    void pass_observed(const Inbound& frame);
    std::size_t receive_own();
    void address(SendFrame& frame, wire::Lane lane, std::size_t body_size);
    void start_timing(SendFrame& frame) const noexcept;
    void end_timing(const SendFrame& frame, const Status& status);
    void end(SendFrame& frame, const Status& status);
    [[nodiscard]] bool congested(const PeerState& peer) const noexcept;

    Context& context_;
    Receiver& receiver_;
    bool has_cq_data_;
    std::optional<Pages> pages_;  // unless the transport has memory for the frames
    std::unique_ptr<Registration> registration_;
    std::deque<SendFrame> frames_;
    List<SendFrame> free_;
    std::size_t free_count_;
    List<SendFrame> to_self_;
    List<PeerState, &PeerState::next_withheld> withheld_;
    std::size_t awaited_ = 0;
};

}  // namespace weft::detail
