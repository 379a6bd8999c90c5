#include "protocol/mover.hpp"

#include "base/quantity.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::size_t most_pieces = 128;
constexpr std::size_t largest_piece = 4 * mebibyte;  // over tcp, frames wait behind it
constexpr std::size_t small_piece = 64 * kibibyte;   // more of these may be on their way to one peer
constexpr std::size_t chunks_in_piece = 4;

}  // namespace

void Mover::read(PeerState& peer, FarMemory from, std::span<std::byte> into, RegionUse region, Move::Ended ended,
                 const void* owner) {
    Move draft{.peer = &peer,
               .far = from,
               .size = into.size(),
               .into = into.data(),
               .region = std::move(region),
               .ended = std::move(ended),
               .owner = owner};
    if (!prepare_rma(draft, into, Access::local)) draft.far.rma.reset();
    enqueue(std::move(draft));
}

bool Mover::write(PeerState& peer, FarMemory to, Bytes from, RegionUse region, Move::Ended ended, const void* owner) {
    Move draft{.peer = &peer,
               .far = to,
               .size = from.size(),
               .from = from.data(),
               .region = std::move(region),
               .ended = std::move(ended),
               .owner = owner};
    if (!prepare_rma(draft, from, Access::local_source)) return false;
    enqueue(std::move(draft));
    return true;
}

bool Mover::prepare_rma(Move& move, Bytes memory, Access access) {
    if (!move.far.rma || !context_.has_rma_with(*move.peer) || memory.empty()) return false;
    if (move.region.registration() != nullptr) return true;
    auto registration = context_.try_register(memory, access, move.peer);
    if (registration) move.registration = std::move(*registration);
    return registration.has_value();
}

void Mover::enqueue(Move draft) {
    Move& move = moves_.create(std::move(draft));
    move.queued = true;
    move.peer->mover.queue.push_back(move);
    moving_.add_once(*move.peer);
    unsent_ = true;
}

void Mover::push() {
    unsent_ = false;
    moving_.drain([&](PeerState& peer) {
        push(peer);
        if (!peer.mover.queue.empty()) moving_.add_once(peer);
    });
}

void Mover::push(PeerState& peer) {
    List<Move>& queue = peer.mover.queue;
    while (!queue.empty()) {
        Move& move = *queue.front();
        if (peer.failed() && !move.failure.failed()) move.failure = peer.failure;
        const auto wants_more = [&] { return move.requested < move.size && !move.failure.failed(); };
        if (wants_more() && !start_piece(move)) return;
        queue.pop_front();
        move.queued = wants_more();
        if (move.queued) {
            queue.push_back(move);
        } else {
            end_if_over(move);
        }
    }
}

bool Mover::start_piece(Move& move) {
    PeerState& peer = *move.peer;
    const std::size_t limit = move.far.rma ? std::min(largest_piece, context_.transport.rma_limit(peer.index))
                                           : chunks_in_piece * wire::chunk_limit(peer.body_limit);
    const std::size_t size = std::min(move.size - move.requested, limit);
    if (!has_share(peer.mover.pieces, pieces_.size(), most_pieces)) return false;
    if (peer.mover.pieces >= wire::max_pieces && (!move.far.rma || size > small_piece)) return false;

    Piece& piece = pieces_.create(*this, move, size);
    const Status status = post(move, piece);
    if (status.retry()) {
        pieces_.destroy(piece);
        ++context_.statistics.retries;
        unsent_ = true;
        return false;
    }
    move.requested += size;
    ++move.pieces;
    ++peer.mover.pieces;
    if (move.far.rma) ++(move.from != nullptr ? context_.statistics.writes : context_.statistics.reads);
    if (!status.pending()) end_rma(piece, status);
    return true;
}

Status Mover::post(const Move& move, Piece& piece) {
    if (!move.far.rma) {
        control_.post(*move.peer, wire::Kind::pull,
                      wire::Pull{move.far.transfer, piece.id, move.far.offset + piece.offset, piece.size});
        return Code::pending;
    }
    const RemoteMemory remote{move.far.rma->address + piece.offset, move.far.rma->keys};
    const Registration* const registration = move.registration ? move.registration.get() : move.region.registration();
    if (move.from != nullptr) {
        return context_.transport.write(move.peer->index, remote, {move.from + piece.offset, piece.size}, registration,
                                        piece);
    }
    return context_.transport.read(move.peer->index, remote, {move.into + piece.offset, piece.size}, registration,
                                   piece);
}

void Mover::on_chunk(PeerState& peer, const wire::ChunkHead& head, Bytes data, std::uint32_t marks) {
    Piece* const piece = pieces_.find(head.piece);
    if (piece == nullptr || piece->move->peer != &peer || piece->move->far.rma || data.size() > piece->missing ||
        head.offset - piece->move->far.offset - piece->offset > piece->size - data.size()) {
        context_.malformed(peer, "it holds data that was not asked for");
        return;
    }
    Move& move = *piece->move;
    if (move.failure.failed()) {
        // Its memory may be the program's again.
    } else if ((marks & wire::Mark::withdrawn) != 0) {
        move.failure = failure(Code::cancelled, name_of(peer.id), " gave up sending it");
    } else if ((marks & wire::Mark::lost) != 0) {
        move.failure = failure(Code::bad_region, name_of(peer.id), " destroyed the region while it was in use");
    } else {
        std::memcpy(move.into + (head.offset - move.far.offset), data.data(), data.size());
    }
    piece->missing -= data.size();
    if (piece->missing == 0) end(*piece, {});
}

bool Mover::disown(const void* owner, const Status& status) {
    bool is_free = true;
    moves_.for_each([&](Move& move) {
        if (move.owner != owner) return;
        move.failure = status;
        unsent_ = true;
        if (move.far.rma && move.pieces != 0) {
            is_free = false;
        } else {
            move.registration.reset();
            move.region = {};
        }
    });
    return is_free;
}

// Some providers lose the frames behind an RMA that fails, so the connection cannot be trusted after one.
void Mover::end_rma(Piece& piece, const Status& status) {
    PeerState& peer = *piece.move->peer;
    if (status.failed()) context_.fail_peer(peer, status.message());
    end(piece, status.failed() ? peer.failure : status);
}

void Mover::end(Piece& piece, const Status& status) {
    Move& move = *piece.move;
    pieces_.destroy(piece);
    --move.pieces;
    --move.peer->mover.pieces;
    if (status.failed() && !move.failure.failed()) move.failure = status;
    end_if_over(move);
}

void Mover::end_if_over(Move& move) {
    if (move.queued || move.pieces != 0) return;
    const Move::Ended ended = std::move(move.ended);
    const Status status = move.failure;
    moves_.destroy(move);  // deregisters
    ended(status);
}

// While the transport is open, what it holds must end by its word, since it may still use the memory.
void Mover::abandon(const PeerState* peer, const Status& status) {
    moves_.for_each([&](Move& move) {
        if (peer == nullptr || move.peer == peer) move.failure = status;
    });
    pieces_.for_each([&](Piece& piece) {
        if (peer == nullptr || (piece.move->peer == peer && !piece.move->far.rma)) end(piece, status);
    });
    push();
}

}  // namespace weft::detail
