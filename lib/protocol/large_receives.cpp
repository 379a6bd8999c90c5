#include "protocol/large_receives.hpp"

#include "base/quantity.hpp"
#include "base/scarcity.hpp"

#include <algorithm>
#include <limits>
#include <new>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::size_t most_fetches = 256;
constexpr std::uint32_t most_fetches_from_peer = 16;
constexpr std::size_t allocation_ahead = mebibyte;  // for one peer, beyond which it has one allocation at a time

bool add_up(Bytes segments, std::uint64_t size) {
    if (segments.empty()) return size != 0;
    if (segments.size() % sizeof(wire::Segment) != 0 || segments.size() > wire::max_segments * sizeof(wire::Segment)) {
        return false;
    }
    while (const std::optional<wire::Segment> segment = wire::take<wire::Segment>(segments)) {
        if (segment->size == 0 || segment->size > size) return false;
        size -= segment->size;
    }
    return size == 0;
}

/// The memory for all of them, each but the last padded. It saturates, since the sizes come from a peer.
std::size_t room_for(std::span<const wire::Extent> extents) noexcept {
    constexpr std::size_t most = std::numeric_limits<std::size_t>::max() / 4;
    std::size_t size = 0;
    for (const wire::Extent& extent : extents) size = std::min(padded(size) + std::min(extent.size, most), most);
    return size;
}

}  // namespace

bool LargeReceives::on_offer(PeerState& peer, const wire::Record& record, bool may_call) {
    Bytes segments = record.first_item();
    const std::optional<wire::OfferHead> head = wire::take<wire::OfferHead>(segments);
    if (!head || !add_up(segments, head->size)) {
        kit_.context.malformed(peer, "the sizes in an offer do not add up");
        return true;
    }
    Draft draft{.fetch = {.peer = &peer, .subject = record.header.subject, .immediate = head->immediate.get()},
                .payload_size = head->size,
                .extents = {{head->transfer, head->size}}};
    if (record.header.kind == wire::Kind::call_offer) draft.fetch.call = head->call;
    const std::optional<wire::Outcome> outcome = find_memory(draft, may_call);
    if (outcome != wire::Outcome::arrived) {
        if (outcome) kit_.control.post(peer, wire::Kind::finished, wire::Finished{head->transfer, *outcome});
        return outcome.has_value();
    }

    Fetch& fetch = start(draft, std::max<std::size_t>(segments.size() / sizeof(wire::Segment), 1));
    // The sender hears at once, since its buffer is free whether or not the handler can run yet.
    const auto ended = [this, &fetch, transfer = head->transfer](const Status& status) {
        end_move(fetch, status);
        if (fetch.moves == 0) kit_.finish(*fetch.peer, transfer, fetch.failure);
    };
    const std::span<std::byte> memory = fetch.places[0];
    if (segments.empty()) kit_.mover.read(peer, {head->transfer, 0, {}}, memory, draft.regions[0].share(), ended);
    for (std::size_t offset = 0; const std::optional<wire::Segment> segment = wire::take<wire::Segment>(segments);) {
        kit_.mover.read(peer, {head->transfer, offset, RemoteMemory{segment->address, segment->keys}},
                        memory.subspan(offset, segment->size), draft.regions[0].share(), ended);
        offset += segment->size;
    }
    return true;
}

bool LargeReceives::on_bundle(PeerState& peer, const wire::Record& record, bool may_call) {
    Bytes item = record.first_item();
    const std::optional<wire::BundleHead> head = wire::take<wire::BundleHead>(item);
    const bool whole = record.header.kind == wire::Kind::bundle;
    const wire::Extent extent = wire::take_all<wire::Extent>(item).value_or(wire::Extent{});
    if (!head || head->buffers == 0 || head->buffers > wire::max_buffers || head->payload_size > peer.body_limit ||
        (whole ? item.size() : extent.size) != wire::manifest_size(*head)) {
        kit_.context.malformed(peer, "the sizes in a message with buffers do not add up");
        return true;
    }
    if (whole) return take_bundle(peer, record.header.subject, *head, item, may_call);

    const std::optional<Bytes> manifest = manifests_.fetch(peer, extent);
    if (!manifest || (!manifest->empty() && !take_bundle(peer, record.header.subject, *head, *manifest, may_call))) {
        return false;
    }
    manifests_.release(peer);
    return true;
}

bool LargeReceives::take_bundle(PeerState& peer, std::uint32_t subject, const wire::BundleHead& head, Bytes manifest,
                                bool may_call) {
    Draft draft{.fetch = {.peer = &peer, .subject = subject, .immediate = head.immediate.get(), .bundle = true},
                .payload_size = head.payload_size};
    draft.fetch.small_payload.assign(manifest.begin(), manifest.begin() + head.payload_size);
    manifest = manifest.subspan(padded(head.payload_size));
    while (const std::optional<wire::Extent> extent = wire::take<wire::Extent>(manifest))
        draft.extents.push_back(*extent);

    const std::optional<wire::Outcome> outcome = find_memory(draft, may_call);
    if (!outcome) return false;
    if (outcome != wire::Outcome::arrived) {
        for (const wire::Extent& extent : draft.extents) {
            kit_.control.post(peer, wire::Kind::finished, wire::Finished{extent.transfer, *outcome});
        }
        return true;
    }
    Fetch& fetch = start(draft, draft.extents.size());
    for (std::size_t index = 0; index < draft.extents.size(); ++index) {
        const wire::Extent& extent = draft.extents[index];
        kit_.mover.read(peer, FarMemory::in(extent), fetch.places[index], std::move(draft.regions[index]),
                        [this, &fetch, transfer = extent.transfer](const Status& status) {
                            kit_.finish(*fetch.peer, transfer, status);
                            end_move(fetch, status);
                        });
    }
    return true;
}

// Nothing if the offer must wait.
std::optional<wire::Outcome> LargeReceives::find_memory(Draft& draft, bool may_call) {
    Fetch& fetch = draft.fetch;
    const PeerState& peer = *fetch.peer;
    if (first_in_line_ == &peer) first_in_line_ = nullptr;
    if (peer.failed()) return wire::Outcome::failed;

    const Handlers::Entry* const entry = handlers_.find(fetch.subject);
    if (!Handlers::takes(entry, draft.payload_size, fetch.call ? &*fetch.call : nullptr)) {
        // An earlier message's handler may yet register this one's, so refusing waits for those.
        if (peer.large_receives.count != 0 || !may_call) return std::nullopt;
        if (!fetch.call) handlers_.report_misfit(fetch.subject, peer.id, draft.payload_size, 1);
        return entry == nullptr ? wire::Outcome::unknown_handler : wire::Outcome::wrong_size;
    }
    const bool allocates = !entry->options.place;
    if (!allocates && !may_call) return std::nullopt;

    const std::size_t limit = kit_.context.limits.allocation_limit;
    const std::size_t size = allocates ? room_for(draft.extents) : 0;
    if (size > limit) return wire::Outcome::over_allocation_limit;
    fetch.charged = std::min(size + (fetch.bundle ? draft.extents.size() * sizeof(Move) : 0), limit);
    if (!has_room(peer, fetch.charged)) return std::nullopt;
    return allocates ? allocate(draft, size) : place(draft, *entry);
}

bool LargeReceives::has_room(const PeerState& peer, std::size_t to_charge) noexcept {
    const auto& from_peer = peer.large_receives;
    if (fetches_.size() == most_fetches || !has_share(from_peer.count, fetches_.size(), most_fetches) ||
        from_peer.count == most_fetches_from_peer)
        return false;
    if (to_charge == 0) return true;
    if (from_peer.allocated != 0 && from_peer.allocated + to_charge > allocation_ahead) return false;
    // A message near the limit would never find room among smaller ones, so they queue behind it.
    if (first_in_line_ != nullptr) return false;
    if (allocated_ + to_charge > kit_.context.limits.allocation_limit) first_in_line_ = &peer;
    return first_in_line_ == nullptr;
}

wire::Outcome LargeReceives::place(Draft& draft, const Handlers::Entry& entry) {
    Fetch& fetch = draft.fetch;
    const HandlerId handler = handler_of(fetch.subject);
    const std::size_t alignment = fetch.bundle ? 1 : entry.shape.alignment;
    Offer offer{fetch.peer->id, 0, fetch.immediate, 0, fetch.bundle ? draft.extents.size() : 0, fetch.small_payload};
    try {
        for (const wire::Extent& extent : draft.extents) {
            offer.size = extent.size;
            offer.buffer_index = fetch.places.size();
            const std::optional<Placement> placement = entry.options.place(offer);
            if (!placement) return wire::Outcome::declined;
            if (placement->memory.size() < offer.size) {
                fail(Code::wrong_size, "the placement callback of handler ", handler, " gave ",
                     placement->memory.size(), " bytes for a message of ", offer.size, " from ", name_of(offer.source));
            }
            if (reinterpret_cast<std::uintptr_t>(placement->memory.data()) % alignment != 0) {
                fail(Code::invalid_argument, "the placement callback of handler ", handler,
                     " gave memory that is not aligned to ", alignment, " bytes, as its payload type needs");
            }
            fetch.places.push_back(placement->memory.first(offer.size));
            kit_.regions.check(placement->region, fetch.places.back()).throw_if_failed();
            draft.regions.push_back(Regions::use(placement->region));
        }
        return wire::Outcome::arrived;
    } catch (...) {
        kit_.context.faults.report(std::current_exception());
        return wire::Outcome::declined;
    }
}

wire::Outcome LargeReceives::allocate(Draft& draft, std::size_t size) {
    Fetch& fetch = draft.fetch;
    auto* const memory = static_cast<std::byte*>(operator new(size, std::nothrow));
    if (memory == nullptr) {
        kit_.context.faults.report(failure(Code::rejected, "cannot allocate ", size, " bytes for a message from ",
                                           name_of(fetch.peer->id), '.', nearly_reached_limits()));
        return wire::Outcome::no_memory;
    }
    fetch.allocation = std::shared_ptr<void>(memory, [](void* allocated) { operator delete(allocated); });
    std::size_t used = 0;
    for (const wire::Extent& extent : draft.extents) {
        fetch.places.emplace_back(memory + padded(used), extent.size);
        used = padded(used) + extent.size;
    }
    draft.regions.resize(draft.extents.size());
    return wire::Outcome::arrived;
}

Fetch& LargeReceives::start(Draft& draft, std::size_t moves) {
    Fetch& fetch = fetches_.create(std::move(draft.fetch));
    fetch.offered = kit_.context.arrival;
    fetch.moves = moves;
    auto& from_peer = fetch.peer->large_receives;
    from_peer.fetches.push_back(fetch);
    ++from_peer.count;
    from_peer.allocated += fetch.charged;
    allocated_ += fetch.charged;
    return fetch;
}

void LargeReceives::end_move(Fetch& fetch, const Status& status) {
    if (status.failed() && !fetch.failure.failed()) fetch.failure = status;
    if (--fetch.moves == 0) fetched_.add_once(*fetch.peer);
}

std::size_t LargeReceives::deliver() {
    std::size_t count = manifests_.take_change() ? 1 : 0;
    if (fetched_.empty()) return count;
    kit_.control.push();  // a slow handler must not keep the sender waiting
    fetched_.drain([&](PeerState& peer) {
        auto& from_peer = peer.large_receives;
        for (; !from_peer.fetches.empty() && from_peer.fetches.front()->moves == 0; ++count) {
            Fetch& fetch = from_peer.fetches.pop_front();
            hand_over(fetch);
            --from_peer.count;
            from_peer.allocated -= fetch.charged;
            allocated_ -= fetch.charged;
            fetches_.destroy(fetch);
        }
    });
    return count;
}

void LargeReceives::hand_over(Fetch& fetch) {
    const Bytes payload = fetch.bundle ? Bytes(fetch.small_payload) : fetch.places[0];
    // Its sender has been told. Only a program that placed it has memory to take back.
    if (fetch.failure.code() == Code::cancelled && fetch.allocation) return;
    if (fetch.failure.failed()) {
        kit_.context.faults.report(failure(fetch.failure.code(), "lost a message of ", payload.size(), " bytes from ",
                                           name_of(fetch.peer->id), " for handler ", handler_of(fetch.subject), ": ",
                                           fetch.failure.message()));
        return;
    }
    ++kit_.context.statistics.large_handled;
    kit_.context.arrival = fetch.offered;
    Batch batch{.source = fetch.peer->id,
                .immediate = fetch.immediate,
                .placed = !fetch.bundle && !fetch.allocation,
                .payloads = payload.data(),
                .size = payload.size(),
                .count = 1};
    if (fetch.bundle) batch.buffers = fetch.places;
    Handlers::Home home{.allocation = fetch.bundle ? nullptr : fetch.allocation};
    if (fetch.call) {
        handlers_.answer(*fetch.peer, fetch.subject, *fetch.call, batch, std::move(home));
    } else {
        handlers_.dispatch(fetch.subject, batch, std::move(home));
    }
}

void LargeReceives::clear() {
    fetches_.for_each([](Fetch& fetch) { fetch.allocation.reset(); });
}

}  // namespace weft::detail
