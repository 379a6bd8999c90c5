#pragma once

#include "engine/core/block_store.hpp"
#include "engine/core/limits.hpp"
#include "engine/core/peer_state.hpp"

#include <weft/status.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace weft::detail {

/// Who posts an operation.
enum class Origin : std::uint8_t {
    program,   // the program, outside any handler; it can wait for room
    handler,   // a handler or callback, which cannot wait
    internal,  // weft, for an operation whose room was checked when it was accepted
};

/// The one rule for a resource that peers share: a peer may take more while it holds less than one of `parts` equal
/// parts of what the others leave. Its share shrinks as the resource fills, so stopped peers rarely take all of it.
constexpr bool under_share(std::size_t held, std::size_t used, std::size_t capacity, std::size_t parts = 5) noexcept {
    return parts * held + (used - held) < capacity;
}

/// Bounds the memory that accepted operations keep at their sender: frames that cannot leave yet, copies of payloads,
/// and the operations' own state. Dynamic peers have a separate budget, so that stopped clients cannot stall the job.
class Backlog {
public:
    /// A handler cannot wait, so it may exceed a full backlog by one small operation for each message that it handles.
    /// It posts that operation while an `Overdraft` lives. A full backlog holds back the peers' programs, so only the
    /// messages that already had credit can add to it in this way.
    class Overdraft {
    public:
        explicit Overdraft(Backlog& backlog) noexcept : backlog_(backlog) {
            if (backlog.overdrafts_left_ == 0 || backlog.used() >= backlog.overdraft_limit()) return;
            --backlog.overdrafts_left_;
            backlog.is_overdrawing_ = true;
        }
        ~Overdraft() { backlog_.is_overdrawing_ = false; }
        Overdraft(const Overdraft&) = delete;
        Overdraft& operator=(const Overdraft&) = delete;

    private:
        Backlog& backlog_;
    };

    explicit Backlog(const Limits& limits) noexcept
        : capacity_(limits.backlog_bytes),
          one_frame_(2 * limits.transport.frame_limit),
          small_operation_(one_frame_ + 4096) {}

    /// The program's sends are admitted only while three quarters are free, so they alone never cause `congested()`.
    /// Stopped peers may have taken that quarter, so a peer with nothing waiting gets a share of the next.
    [[nodiscard]] bool has_room(const PeerState& peer, Origin origin, std::size_t bytes) const noexcept {
        if (origin == Origin::internal) return true;
        if (origin == Origin::handler) return used_ + bytes <= capacity_ || may_overdraw(bytes);
        if (used_ < capacity_ / 4) return used_ + bytes <= capacity_ / 2;
        return peer.charged == 0 && peer.outbox.backlog_frames == 0 && under_share(bytes, used_ + bytes, capacity_ / 2);
    }

    /// `has_room`, except that peers from outside the job have a budget of their own.
    [[nodiscard]] bool admits(const PeerState& peer, Origin origin, std::size_t bytes) const noexcept {
        if (!peer.is_dynamic()) return has_room(peer, origin, bytes);
        const std::size_t wanted = peer.charged + bytes;
        return origin == Origin::internal || wanted <= one_frame_ || may_overdraw(bytes) ||
               under_share(wanted, dynamic_used_ + bytes, dynamic_capacity(), peer.charged == 0 ? 1 : 4);
    }

    /// Whether an operation that keeps `bytes` fits, together with a block for its record.
    [[nodiscard]] bool admits_operation(const PeerState& peer, Origin origin, std::size_t bytes) const noexcept {
        const std::size_t with_record = bytes + BlockStore::footprint;
        return (peer.charged + with_record <= limit_for(peer, origin) || may_overdraw(bytes)) &&
               admits(peer, origin, with_record);
    }

    /// Call before running the handlers of `count` messages, or one callback.
    void allow_overdrafts(std::size_t count) noexcept { overdrafts_left_ = count; }
    /// Far beyond what one reply to each message can take. It stops only handlers that feed each other without end.
    [[nodiscard]] std::size_t overdraft_limit() const noexcept { return 256 * capacity_; }
    /// Whether an `Overdraft` lives, and an operation that keeps `bytes` is small enough for it.
    [[nodiscard]] bool may_overdraw(std::size_t bytes) const noexcept {
        return is_overdrawing_ && bytes <= small_operation_;
    }

    /// A failure if an operation that copies a payload of `size`, and keeps `bytes` in all, could never be admitted.
    Status check_copy(const PeerState& peer, Origin origin, std::size_t size, std::size_t bytes) const;

    /// State that grows with a list of the caller's is charged no more than this, so that a list of any length fits.
    [[nodiscard]] std::size_t capped(std::size_t bytes) const noexcept { return std::min(bytes, capacity_ / 16); }

    /// Whether more is used than this fraction of what the program's sends may take.
    [[nodiscard]] bool is_fuller_than(std::size_t numerator, std::size_t denominator) const noexcept {
        return used_ > capacity_ / 4 / denominator * numerator;
    }
    /// While this holds, the program's sends wait.
    [[nodiscard]] bool congested() const noexcept { return used_ > capacity_ / 2; }
    /// And while this does, so do those of the peers' programs to this worker. Callbacks do not count, since they wait
    /// for this worker's program, which may be waiting outside weft for those peers.
    [[nodiscard]] bool congests_peers() const noexcept { return used_ - for_callbacks_ > capacity_ / 2; }

    /// Whether so much waits for a client that its own messages should not be handled yet. Only a server does this, so
    /// the two ends cannot wait for each other.
    [[nodiscard]] bool throttles(const PeerState& peer) const noexcept {
        constexpr std::uint32_t most_frames = 4;
        return peer.is_dynamic() && !peer.connection.is_initiator &&
               (peer.outbox.backlog_frames > most_frames ||
                (peer.charged != 0 && !under_share(peer.charged, dynamic_used_, dynamic_capacity(), 8)));
    }

    /// For callbacks that wait to run, which belong to no peer.
    void charge_callback(std::size_t bytes) noexcept {
        used_ += bytes;
        for_callbacks_ += bytes;
    }
    void refund_callback(std::size_t bytes) noexcept {
        used_ -= bytes;
        for_callbacks_ -= bytes;
    }

    void charge_operation(PeerState& peer, std::size_t bytes) noexcept {
        peer.charged += bytes;
        used_by(peer) += bytes;
    }
    void refund_operation(PeerState& peer, std::size_t bytes) noexcept {
        peer.charged -= bytes;
        used_by(peer) -= bytes;
        if (peer.is_dynamic() && !peer.inbox.held.empty()) relieved_ = true;
    }

    /// Frames count against a dynamic peer's share. For the job's peers the outbox limits their number instead.
    void charge_frame(PeerState& peer, std::size_t bytes) noexcept {
        peer.is_dynamic() ? charge_operation(peer, bytes) : static_cast<void>(used_ += bytes);
    }
    void refund_frame(PeerState& peer, std::size_t bytes) noexcept {
        peer.is_dynamic() ? refund_operation(peer, bytes) : static_cast<void>(used_ -= bytes);
    }

    /// Whether a client that was throttled may have room again.
    [[nodiscard]] bool is_relieved() const noexcept { return relieved_; }
    bool take_relieved() noexcept { return std::exchange(relieved_, false); }

    [[nodiscard]] std::size_t used() const noexcept { return used_ + dynamic_used_; }

private:
    /// The most that the operations with one peer may keep.
    [[nodiscard]] std::size_t limit_for(const PeerState& peer, Origin origin) const noexcept {
        constexpr std::size_t own_state = 640;  // so that a small backlog still has nearly an eighth for a copy
        if (origin != Origin::handler) return capacity_ / 8 + own_state;
        return peer.is_dynamic() ? capacity_ / 2 : capacity_;
    }
    [[nodiscard]] std::size_t dynamic_capacity() const noexcept { return 2 * capacity_; }
    std::size_t& used_by(const PeerState& peer) noexcept { return peer.is_dynamic() ? dynamic_used_ : used_; }

    std::size_t capacity_;
    std::size_t one_frame_;  // with its overhead, and an operation's
    std::size_t small_operation_;
    std::size_t used_ = 0;
    std::size_t for_callbacks_ = 0;  // a part of that
    std::size_t dynamic_used_ = 0;
    std::size_t overdrafts_left_ = 0;
    bool is_overdrawing_ = false;
    bool relieved_ = false;
};

}  // namespace weft::detail
