#include "protocol/large_receives.hpp"

#include "base/quantity.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::size_t most_fetches = 256;
constexpr std::uint32_t most_fetches_from_peer = 16;
constexpr std::size_t most_pieces = 128;
constexpr std::size_t allocation_ahead = mebibyte;  // for one peer, beyond which it has one allocation at a time
constexpr std::size_t largest_read = 4 * mebibyte;  // over tcp, frames wait behind the reply to a read
constexpr std::size_t chunks_in_piece = 4;

// A peer's share shrinks with what is free, so that peers that have stopped cannot take it all. Its first is its own.
bool has_share(std::size_t held, std::size_t in_use, std::size_t most) noexcept {
    return held == 0 || 4 * held + in_use < most;
}

bool parse_offer(Fetch& fetch, Bytes item) {
    const std::optional<wire::OfferHead> head = wire::take<wire::OfferHead>(item);
    if (!head || head->size == 0) return false;
    fetch.offer = *head;
    std::uint64_t left = head->size;
    while (!item.empty()) {
        const std::optional<wire::Segment> segment = wire::take<wire::Segment>(item);
        if (!segment || segment->size > left || fetch.segment_count == wire::max_segments) return false;
        fetch.segments[fetch.segment_count++] = *segment;
        left -= segment->size;
    }
    return fetch.segment_count == 0 || left == 0;
}

/// What is left of the segment that holds the first byte not yet requested.
wire::Segment next_segment(const Fetch& fetch) noexcept {
    std::size_t offset = fetch.requested;
    const wire::Segment* segment = fetch.segments.data();
    for (; offset >= segment->size; ++segment) offset -= segment->size;
    return {segment->address + offset, segment->key, segment->size - offset};
}

}  // namespace

bool LargeReceives::on_offer(PeerState& peer, std::uint32_t handler, Bytes item, bool may_call) {
    Fetch draft{.peer = &peer, .handler = handler};
    if (!parse_offer(draft, item)) {
        context_.malformed(peer, "the sizes in an offer do not add up");
        return true;
    }
    if (first_in_line_ == &peer) first_in_line_ = nullptr;
    if (peer.failed()) return true;

    const std::size_t size = draft.offer.size;
    const Handlers::Entry* const entry = handlers_.find(handler);
    const bool allocates = Handlers::takes(entry, size) && !entry->options.place;
    // An earlier message's handler may yet register this one's, so refusing waits for those.
    if (!Handlers::takes(entry, size) && peer.large_receives.count != 0) return false;
    if (!allocates && !may_call) return false;

    wire::Outcome outcome = wire::Outcome::over_allocation_limit;
    if (!Handlers::takes(entry, size)) {
        handlers_.report_misfit(handler, peer.id, size, 1);
        outcome = entry == nullptr ? wire::Outcome::unknown_handler : wire::Outcome::wrong_size;
    } else if (!allocates || size <= context_.limits.allocation_limit) {
        if (!has_room(peer, allocates ? size : 0)) return false;
        outcome = allocates ? allocate(draft) : place(draft, *entry);
    }

    if (outcome == wire::Outcome::arrived) {
        start(std::move(draft));
    } else {
        control_.post(peer, wire::Kind::finished, wire::Finished{draft.offer.transfer, outcome});
    }
    return true;
}

bool LargeReceives::has_room(const PeerState& peer, std::size_t to_allocate) noexcept {
    const auto& from_peer = peer.large_receives;
    if (fetches_.size() == most_fetches || !has_share(from_peer.count, fetches_.size(), most_fetches) ||
        from_peer.count == most_fetches_from_peer)
        return false;
    if (to_allocate == 0) return true;
    if (from_peer.allocated != 0 && from_peer.allocated + to_allocate > allocation_ahead) return false;
    // A message near the limit would never find room among smaller ones, so they queue behind it.
    if (first_in_line_ != nullptr) return false;
    if (allocated_ + to_allocate > context_.limits.allocation_limit) first_in_line_ = &peer;
    return first_in_line_ == nullptr;
}

wire::Outcome LargeReceives::place(Fetch& fetch, const Handlers::Entry& entry) {
    const std::size_t size = fetch.offer.size;
    try {
        const std::optional<Placement> placement =
            entry.options.place({fetch.peer->id, size, fetch.offer.immediate.get()});
        if (!placement) return wire::Outcome::declined;
        if (placement->memory.size() < size) {
            fail(Code::wrong_size, "the placement callback of handler ", fetch.handler, " gave ",
                 placement->memory.size(), " bytes for a message of ", size, " from ", name_of(fetch.peer->id));
        }
        if (reinterpret_cast<std::uintptr_t>(placement->memory.data()) % entry.shape.alignment != 0) {
            fail(Code::invalid_argument, "the placement callback of handler ", fetch.handler,
                 " gave memory that is not aligned to ", entry.shape.alignment, " bytes, as its payload type needs");
        }
        fetch.memory = placement->memory.first(size);
        return wire::Outcome::arrived;
    } catch (...) {
        context_.faults.report(std::current_exception());
        return wire::Outcome::declined;
    }
}

wire::Outcome LargeReceives::allocate(Fetch& fetch) {
    const std::size_t size = fetch.offer.size;
    void* const memory = operator new(size, std::nothrow);
    if (memory == nullptr) {
        context_.faults.report(
            failure(Code::rejected, "cannot allocate ", size, " bytes for a message from ", name_of(fetch.peer->id)));
        return wire::Outcome::failed;
    }
    fetch.allocation = std::shared_ptr<void>(memory, [](void* allocated) { operator delete(allocated); });
    fetch.memory = {static_cast<std::byte*>(memory), size};
    allocated_ += size;
    fetch.peer->large_receives.allocated += size;
    return wire::Outcome::arrived;
}

void LargeReceives::start(Fetch draft) {
    Fetch& fetch = fetches_.create(std::move(draft));
    auto& from_peer = fetch.peer->large_receives;
    (from_peer.first == nullptr ? from_peer.first : from_peer.last->next_from_peer) = &fetch;
    from_peer.last = &fetch;
    ++from_peer.count;

    if (!context_.transport.info().rma) fetch.segment_count = 0;
    if (fetch.segment_count != 0) {
        auto registration = context_.try_register(fetch.memory, Access::local);
        if (registration) {
            fetch.registration = std::move(*registration);
        } else {
            fetch.segment_count = 0;
        }
    }
    fetch.queued = true;
    requesting_.push_back(fetch);
}

void LargeReceives::push() {
    retrying_ = false;
    requesting_.drain([&](Fetch& fetch) {
        const auto wants_more = [&] { return fetch.requested < fetch.memory.size() && !fetch.failure.failed(); };
        while (wants_more() && request_piece(fetch)) {
        }
        fetch.queued = wants_more();
        if (fetch.queued) {
            requesting_.push_back(fetch);
        } else {
            end_if_over(fetch);
        }
    });
}

bool LargeReceives::request_piece(Fetch& fetch) {
    PeerState& peer = *fetch.peer;
    if (!has_share(peer.large_receives.pieces, pieces_.size(), most_pieces) ||
        peer.large_receives.pieces == wire::max_pieces)
        return false;

    const bool by_rma = fetch.segment_count != 0;
    const wire::Segment segment = by_rma ? next_segment(fetch) : wire::Segment{};
    const std::size_t size =
        by_rma ? std::min({std::size_t{segment.size}, largest_read, context_.transport.info().read_limit})
               : std::min(fetch.memory.size() - fetch.requested, chunks_in_piece * wire::chunk_limit(peer.body_limit));
    Piece& piece = pieces_.create(*this, fetch, size);
    Status status = Code::pending;
    if (by_rma) {
        status = context_.transport.read(peer.index, {segment.address, segment.key},
                                         fetch.memory.subspan(piece.offset, size), fetch.registration.get(), piece);
    } else {
        control_.post(peer, wire::Kind::pull, wire::Pull{fetch.offer.transfer, piece.id, piece.offset, size});
    }
    if (status.retry()) {
        pieces_.destroy(piece);
        ++context_.statistics.retries;
        retrying_ = true;
        return false;
    }
    fetch.requested += size;
    ++fetch.pieces;
    ++peer.large_receives.pieces;
    if (by_rma) ++context_.statistics.reads;
    if (!status.pending()) end(piece, status);
    return true;
}

void LargeReceives::on_chunk(PeerState& peer, Bytes item) {
    const std::optional<wire::ChunkHead> head = wire::take<wire::ChunkHead>(item);
    Piece* const piece = head ? pieces_.find(head->piece) : nullptr;
    if (piece == nullptr || piece->fetch->peer != &peer || piece->fetch->segment_count != 0 ||
        item.size() > piece->missing || head->offset - piece->offset > piece->size - item.size()) {
        context_.malformed(peer, "it holds data that was not asked for");
        return;
    }
    std::memcpy(piece->fetch->memory.data() + head->offset, item.data(), item.size());
    piece->missing -= item.size();
    if (piece->missing == 0) end(*piece, {});
}

void LargeReceives::end(Piece& piece, const Status& status) {
    Fetch& fetch = *piece.fetch;
    pieces_.destroy(piece);
    --fetch.pieces;
    --fetch.peer->large_receives.pieces;
    if (status.failed() && !fetch.failure.failed()) fetch.failure = status;
    end_if_over(fetch);
}

// The sender hears at once, since its buffer is free whether or not the handler can run yet.
void LargeReceives::end_if_over(Fetch& fetch) {
    if (fetch.queued || fetch.pieces != 0) return;
    fetch.ended = true;
    fetch.registration.reset();
    const wire::Outcome outcome = fetch.failure.failed() ? wire::Outcome::failed : wire::Outcome::arrived;
    control_.post(*fetch.peer, wire::Kind::finished, wire::Finished{fetch.offer.transfer, outcome});
    fetched_.add_once(*fetch.peer);
}

std::size_t LargeReceives::deliver() {
    if (fetched_.empty()) return 0;
    control_.push();  // a slow handler must not keep the sender waiting
    std::size_t count = 0;
    fetched_.drain([&](PeerState& peer) {
        auto& from_peer = peer.large_receives;
        for (; from_peer.first != nullptr && from_peer.first->ended; ++count) {
            Fetch& fetch = *from_peer.first;
            hand_over(fetch);
            from_peer.first = fetch.next_from_peer;
            --from_peer.count;
            if (fetch.allocation) {
                allocated_ -= fetch.memory.size();
                from_peer.allocated -= fetch.memory.size();
            }
            fetches_.destroy(fetch);
        }
    });
    return count;
}

void LargeReceives::hand_over(Fetch& fetch) {
    if (fetch.failure.failed()) {
        context_.faults.report(failure(fetch.failure.code(), "lost a message of ", fetch.memory.size(), " bytes from ",
                                       name_of(fetch.peer->id), " for handler ", fetch.handler, ": ",
                                       fetch.failure.message()));
        return;
    }
    ++context_.statistics.large_handled;
    handlers_.dispatch(fetch.handler,
                       {.source = fetch.peer->id,
                        .immediate = fetch.offer.immediate.get(),
                        .placed = !fetch.allocation,
                        .payloads = fetch.memory.data(),
                        .size = fetch.memory.size(),
                        .count = 1},
                       std::nullopt, fetch.allocation);
}

// Reads that the provider holds must end by its word, since it may still write to their memory.
void LargeReceives::abandon(PeerState& peer) {
    for (Fetch* fetch = peer.large_receives.first; fetch != nullptr; fetch = fetch->next_from_peer) {
        if (!fetch->ended) fetch->failure = peer.failure;
    }
    pieces_.for_each([&](Piece& piece) {
        if (piece.fetch->peer == &peer && piece.fetch->segment_count == 0) end(piece, peer.failure);
    });
}

void LargeReceives::clear() {
    fetches_.for_each([](Fetch& fetch) {
        fetch.registration.reset();
        fetch.allocation.reset();
    });
}

}  // namespace weft::detail
