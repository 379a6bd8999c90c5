#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "protocol/context.hpp"
#include "protocol/control.hpp"
#include "protocol/region_state.hpp"
#include "wire/items.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

namespace weft::detail {

/// A place in memory that a peer has offered.
struct FarMemory {
    static FarMemory in(const wire::Extent& extent, std::uint64_t offset = 0) noexcept {
        if (extent.address == wire::Extent::pulled_only) return {extent.transfer, offset, std::nullopt};
        return {extent.transfer, offset, RemoteMemory{extent.address + offset, extent.keys}};
    }

    /// For an operation that may have a deadline.
    [[nodiscard]] FarMemory under(const Deadlines::Timer& timer) const noexcept {
        return {transfer, offset, timer ? std::nullopt : rma};
    }

    std::uint64_t transfer = 0;
    std::uint64_t offset = 0;
    std::optional<RemoteMemory> rma;
};

/// A copy between this worker's memory and a peer's.
struct Move {
    using Ended = std::function<void(const Status&)>;

    std::uint64_t id = 0;
    PeerState* peer = nullptr;
    FarMemory far;
    std::size_t size = 0;
    std::byte* into = nullptr;  // for a read
    const std::byte* from = nullptr;
    RegionUse region = {};
    std::unique_ptr<Registration> registration = {};
    Ended ended = {};

    const void* owner = nullptr;  // the operation, for `disown`
    std::size_t requested = 0;
    std::uint32_t pieces = 0;  // on their way
    bool queued = false;
    Status failure = {};
    Move* next = nullptr;
};

/// The side of a transfer that moves the data: in pieces, by RMA or by pulling chunks. Only so many pieces are on their
/// way at once, and the moves to a peer take turns. A move ends in a later `push` or poll.
class Mover {
public:
    Mover(Context& context, Control& control) noexcept : context_(context), control_(control) {}

    void read(PeerState& peer, FarMemory from, std::span<std::byte> into, RegionUse region, Move::Ended ended,
              const void* owner = nullptr);

    /// False if RMA cannot do it. Once it has ended, a frame that follows finds the data there.
    bool write(PeerState& peer, FarMemory to, Bytes from, RegionUse region, Move::Ended ended,
               const void* owner = nullptr);

    /// Fails an operation's moves, which still end in their time. True if its memory is free already.
    bool disown(const void* owner, const Status& status);

    void on_chunk(PeerState& peer, const wire::ChunkHead& head, Bytes data, std::uint32_t marks);

    /// Starts more pieces.
    void push();
    void push(PeerState& peer);

    /// Ends the moves of a peer that has failed, or all once the transport has shut down.
    void abandon(const PeerState* peer, const Status& status);

    [[nodiscard]] bool has_unsent() const noexcept { return unsent_; }
    [[nodiscard]] bool empty() const noexcept { return moves_.empty(); }
    [[nodiscard]] static bool is_idle(const PeerState& peer) noexcept {
        return peer.mover.pieces == 0 && peer.mover.queue.empty();
    }

private:
    struct Piece final : Operation {
        Piece(Mover& mover, Move& of, std::size_t length) noexcept
            : owner(&mover), move(&of), offset(of.requested), size(length), missing(length) {}
        void on_end(const Status& status) override { owner->end_rma(*this, status); }

        std::uint64_t id = 0;
        Mover* owner;
        Move* move;
        std::size_t offset;
        std::size_t size;
        std::size_t missing;
    };

    bool prepare_rma(Move& move, Bytes memory, Access access);
    void enqueue(Move draft);
    bool start_piece(Move& move);
    Status post(const Move& move, Piece& piece);
    void end_rma(Piece& piece, const Status& status);
    void end(Piece& piece, const Status& status);
    void end_if_over(Move& move);

    Context& context_;
    Control& control_;
    Pool<Move> moves_;
    Pool<Piece> pieces_;
    List<PeerState, &PeerState::next_moving> moving_;
    bool unsent_ = false;  // moves that only wait for pieces to end do not count
};

}  // namespace weft::detail
