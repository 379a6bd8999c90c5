#include "engine/am/large_receives.hpp"

#include "base/extents.hpp"
#include "base/quantity.hpp"
#include "base/resource_limits.hpp"

#include <algorithm>
#include <limits>
#include <new>
#include <utility>

namespace weft::detail {
namespace {

using wire::am::LargeHeader;

constexpr std::size_t most_incoming = 256;
constexpr std::uint32_t most_incoming_from_peer = 16;
constexpr std::size_t allocation_ahead = mebibyte;  // for one peer; beyond it, the peer has one allocation at a time

/// Sizes come from a peer, so their sums saturate.
constexpr std::size_t add_sizes(std::size_t sum, std::size_t size) noexcept {
    constexpr std::size_t most = std::numeric_limits<std::size_t>::max() / 4;
    return std::min(sum + std::min(size, most), most);
}

bool is_valid(const LargeHeader& header, bool is_call, const PeerState& peer) noexcept {
    if (header.has_buffers == 0) {
        return header.count != 0 && header.count <= wire::am::max_parts && header.inline_size == 0;
    }
    return header.count != 0 && header.count <= wire::am::max_buffers && header.inline_size <= peer.path.body_limit &&
           !is_call;
}

}  // namespace

/// Its children fetch the data. It ends after its handler has run, which a failure of the sender does not prevent.
class LargeReceives::Incoming final : public Op {
public:
    Incoming(LargeReceives& owner, Message contents) noexcept : message(std::move(contents)), owner_(owner) {
        survives_peer = true;
    }

    [[nodiscard]] bool can_abort(Code /*why*/) const noexcept override { return false; }
    void explain(Explanation& /*explanation*/) const override {}

    void on_child_end() override {
        if (!children.empty()) return;
        owner_.fetched_.add_once(peer->state<PeerMessages>());
        owner_.channel_.inbox.retry_stalled();
    }

    void on_end() override {
        --peer->inbox.fetching;
        --owner_.incoming_;
        peer->state<PeerMessages>().allocated -= message.charge;
        (is_set_aside ? owner_.set_aside_ : owner_.allocated_) -= message.charge;
        if (is_jamming) --owner_.jamming_;
        if (std::erase(owner_.placed_, &message) != 0 && !owner_.overlapping_.empty())
            owner_.channel_.inbox.retry_stalled();
    }

    Message message;
    std::optional<std::uint64_t> chunks_seen;  // that had come from its sender at the last tick
    bool is_set_aside = false;
    bool is_jamming = false;

private:
    LargeReceives& owner_;
};

/// Fetches a list that did not fit its frame, while the record waits in the inbox.
class LargeReceives::ListFetch final : public Op {
public:
    ListFetch(LargeReceives& owner, std::size_t size) : list(size), owner_(owner) {
        survives_peer = true;
        owner.list_bytes_ += size;
    }

    void explain(Explanation& /*explanation*/) const override {}
    void on_child_end() override { owner_.channel_.inbox.retry_stalled(); }
    void on_end() override {
        owner_.list_bytes_ -= list.size();
        owner_.channel_.inbox.retry_stalled();
    }

    std::vector<std::byte> list;

private:
    LargeReceives& owner_;
};

Status LargeReceives::on_record(const Received& received, bool may_call) {
    PeerState& peer = received.peer;
    Bytes list = received.item();
    const bool is_call = received.kind() == wire::am::large_call;
    const auto call = is_call ? wire::take<wire::am::CallHeader>(list) : std::nullopt;
    const std::optional<LargeHeader> header = wire::take<LargeHeader>(list);
    const bool is_indirect = received.kind() == wire::am::large_indirect;
    const Rts of_list = wire::take_all<Rts>(list).value_or(Rts{});
    Rts unaddressed;  // a short list leaves the other fields at their defaults
    if (list.size() == wire::am::short_list_size) {
        std::ranges::copy(list, std::as_writable_bytes(std::span(&unaddressed, 1)).begin());
        list = wire::bytes_of(unaddressed);
    }
    if (!header || !is_valid(*header, is_call, peer) ||
        (is_indirect ? of_list.size : list.size()) != header->list_size()) {
        return Code::protocol_error;
    }
    if (is_call && !Calls::may_answer(peer)) {
        leave_line(peer);
        return Code::pending;
    }
    Message message{*header, call, received.subject(), received.time};
    if (!is_indirect) return accept(peer, std::move(message), list, may_call);

    const std::optional<Bytes> fetched = fetch_list(peer, of_list);
    if (!fetched || (!fetched->empty() && accept(peer, std::move(message), *fetched, may_call).pending()))
        return Code::pending;
    ops_.finish(*ops_.find<ListFetch>(std::exchange(peer.state<PeerMessages>().list_fetch, 0)));
    return {};
}

void LargeReceives::leave_line(const PeerState& peer) noexcept {
    if (first_in_line_ != &peer) return;
    first_in_line_ = nullptr;
    channel_.inbox.retry_stalled();
}

// Nothing until the list has come, and no bytes if it cannot.
std::optional<Bytes> LargeReceives::fetch_list(PeerState& peer, const Rts& rts) {
    OpId& id = peer.state<PeerMessages>().list_fetch;
    if (const auto* const fetch = ops_.find<ListFetch>(id)) {
        if (!fetch->children.empty()) return std::nullopt;
        return fetch->failed() ? Bytes() : Bytes(fetch->list);
    }
    if (list_bytes_ == 0 || list_bytes_ + rts.size <= allocation_limit_) {
        auto& fetch = ops_.start<ListFetch>({.peer = &peer, .scope = Scope::quiesce}, *this, rts.size);
        rendezvous_.receive(fetch, peer, rts, TypedBuffer::to_write(fetch.list));
        id = fetch.id;
    }
    return std::nullopt;
}

Status LargeReceives::accept(PeerState& peer, Message message, Bytes list, bool may_call) {
    const LargeHeader header = message.header;
    Draft draft{std::move(message)};
    draft.message.inline_payload.assign(list.begin(), list.begin() + header.inline_size);
    list = list.subspan(padded(header.inline_size));
    while (const std::optional<Rts> rts = wire::take<Rts>(list)) {
        draft.list.push_back(*rts);
        if (header.has_buffers != 0 || draft.sizes.empty()) draft.sizes.push_back(0);
        draft.sizes.back() = add_sizes(draft.sizes.back(), rts->size);
    }

    const Status status = find_memory(peer, draft, may_call);
    if (status.pending()) return Code::pending;
    if (status.done()) {
        start(peer, draft);
        return {};
    }
    if (overlapping_.erase(peer.index) != 0) report_loss(peer, draft.message, draft.sizes[0], status);
    // The words would be too much memory to repeat for a million buffers.
    constexpr std::size_t most_with_reason = 64;
    for (std::size_t index = 0; index < draft.list.size(); ++index) {
        rendezvous_.send_fin(peer, draft.list[index].source_op, index < most_with_reason ? status : status.code());
    }
    return {};
}

// A failure is the reason to decline the message.
Status LargeReceives::find_memory(PeerState& peer, Draft& draft, bool may_call) {
    Message& message = draft.message;
    if (first_in_line_ == &peer) first_in_line_ = nullptr;
    if (peer.failed()) return peer.failure;

    const bool has_buffers = message.header.has_buffers != 0;
    const std::size_t payload_size = has_buffers ? message.inline_payload.size() : draft.sizes[0];
    const Handlers::Entry* const entry = handlers_.find(message.subject);
    if (!Handlers::takes(entry, payload_size, message.call())) {
        // The handler of an earlier message may yet register this one's.
        if (peer.inbox.fetching != 0 || !may_call) return Code::pending;
        if (message.call() == nullptr) handlers_.report_mismatch(message.subject, peer.id, payload_size, 1);
        return handlers_.explain_mismatch(message.subject, message.call());
    }
    const bool allocates = !entry->options.place && !overlapping_.contains(peer.index);
    if (!allocates && !may_call) return Code::pending;

    std::size_t size = 0;
    for (const std::size_t each : draft.sizes) size = allocates ? add_sizes(padded(size), each) : 0;
    if (size > allocation_limit_) {
        return {Code::rejected,
                "it is over that rank's WEFT_ALLOCATION_LIMIT, and the handler has no placement callback"};
    }
    message.charge = std::min(size + (has_buffers ? draft.list.size() * Ops::footprint : 0), allocation_limit_);
    if (!has_room(peer, message.charge)) return Code::pending;
    return allocates ? allocate(peer, draft, size) : place_when_free(peer, draft, *entry);
}

// A callback may give the same memory again before the earlier message's handler has run. The record then waits.
Status LargeReceives::place_when_free(const PeerState& peer, Draft& draft, const Handlers::Entry& entry) {
    if (auto earlier = overlapping_.extract(peer.index)) {
        draft = std::move(earlier.mapped());
    } else if (Status status = place(peer, draft, entry); !status.done()) {
        return status;
    }
    if (placed_.empty()) return {};
    const Extents wanted(draft.message.places, Extent::of);
    const auto is_wanted = [&](Bytes memory) { return wanted.overlap(Extent::of(memory)); };
    const auto is_in_the_way = [&](const Message* other) { return std::ranges::any_of(other->places, is_wanted); };
    if (std::ranges::none_of(placed_, is_in_the_way)) return {};
    overlapping_.emplace(peer.index, std::move(draft));
    return Code::pending;
}

bool LargeReceives::has_room(PeerState& peer, std::size_t charge) {
    const std::uint32_t from_peer = peer.inbox.fetching;
    if (from_peer == most_incoming_from_peer || (from_peer != 0 && !under_share(from_peer, incoming_, most_incoming))) {
        return false;
    }
    if (charge == 0) return true;
    const std::size_t for_peer = peer.state<PeerMessages>().allocated;
    if (for_peer != 0 && for_peer + charge > allocation_ahead) return false;
    // Small messages never wait for a sender that has stopped. Each peer has only one such.
    if (jamming_ != 0 && for_peer == 0 && charge <= allocation_ahead) return true;
    // A message near the limit would never find room among smaller ones, so those queue behind it.
    if (first_in_line_ != nullptr) return false;
    if (allocated_ + charge > allocation_limit_) first_in_line_ = &peer;
    return first_in_line_ == nullptr;
}

void LargeReceives::set_aside_stalled() {
    if (!has_line()) return;
    ops_.for_each<Incoming>([&](Incoming& incoming) {
        PeerState& peer = *incoming.peer;
        const std::size_t charge = incoming.message.charge;
        if (incoming.is_set_aside || charge == 0 || peer.state<PeerMessages>().incoming.front().children.empty())
            return;
        const std::uint64_t chunks = Rendezvous::chunks_ended(peer);
        if (std::exchange(incoming.chunks_seen, chunks) != chunks) return;
        const bool fits = set_aside_ + charge <= allocation_limit_;
        if (fits) {
            allocated_ -= charge;
            set_aside_ += charge;
        }
        incoming.is_set_aside = fits;
        if (std::exchange(incoming.is_jamming, !fits)) --jamming_;
        if (!fits) ++jamming_;
        channel_.inbox.retry_stalled();
    });
}

Status LargeReceives::place(const PeerState& peer, Draft& draft, const Handlers::Entry& entry) {
    Message& message = draft.message;
    const HandlerId handler = handler_of(message.subject);
    const bool has_buffers = message.header.has_buffers != 0;
    const std::size_t alignment = has_buffers ? 1 : entry.shape.alignment;
    Offer offer{
        peer.id, 0, message.header.immediate.get(), 0, has_buffers ? draft.sizes.size() : 0, message.inline_payload};
    try {
        for (; offer.buffer_index < draft.sizes.size(); ++offer.buffer_index) {
            offer.size = draft.sizes[offer.buffer_index];
            const std::optional<Placement> placement = [&] {
                const BiasedLock::Released released(handlers_.lock());
                return entry.options.place(offer);
            }();
            if (!placement) break;
            if (placement->memory.size() < offer.size) {
                fail(Code::wrong_size, "the placement callback of handler ", handler, " gave ",
                     placement->memory.size(), " bytes for a message of ", offer.size, " from ", name_of(peer.id));
            }
            if (reinterpret_cast<std::uintptr_t>(placement->memory.data()) % alignment != 0) {
                fail(Code::invalid_argument, "the placement callback of handler ", handler,
                     " gave memory that is not aligned to ", alignment, " bytes, as its payload type needs");
            }
            const std::span<std::byte> memory = placement->memory.first(offer.size);
            if (!has_buffers && !entry.shape.is_span && ops_.devices().holds(memory)) {
                fail(Code::invalid_argument, "the placement callback of handler ", handler,
                     " gave a GPU's memory, which only a payload that is a span can use");
            }
            ops_.check_region(placement->region, memory).throw_if_failed();
            draft.regions.push_back(RegionAccess::share(placement->region));
            message.places.push_back(memory);
        }
        if (has_buffers && !Extents(message.places, Extent::of).are_disjoint()) {
            message.places.clear();
            fail(Code::invalid_argument, "the placement callback of handler ", handler,
                 " gave overlapping memory for two buffers of one message");
        }
    } catch (...) {
        errors_.report(std::current_exception());
    }
    if (message.places.size() == draft.sizes.size()) return {};
    return {Code::rejected, "its placement callback did not take it"};
}

Status LargeReceives::allocate(const PeerState& peer, Draft& draft, std::size_t size) {
    auto* const memory = static_cast<std::byte*>(operator new(size, std::nothrow));
    if (memory == nullptr) {
        errors_.report(failure(Code::rejected, "cannot allocate ", size, " bytes for a message from ", name_of(peer.id),
                               '.', nearly_reached_limits()));
        return {Code::rejected, "that rank is at its limit on memory"};
    }
    draft.message.allocation = std::shared_ptr<void>(memory, [](void* allocated) { operator delete(allocated); });
    std::size_t used = 0;
    for (const std::size_t each : draft.sizes) {
        draft.message.places.emplace_back(memory + padded(used), each);
        used = padded(used) + each;
    }
    draft.regions.resize(draft.sizes.size());
    return {};
}

void LargeReceives::start(PeerState& peer, Draft& draft) {
    auto& incoming = ops_.start<Incoming>({.peer = &peer, .scope = Scope::quiesce}, *this, std::move(draft.message));
    const Message& message = incoming.message;
    auto& from_peer = peer.state<PeerMessages>();
    from_peer.incoming.push_back(incoming);
    from_peer.allocated += message.charge;
    allocated_ += message.charge;
    ++peer.inbox.fetching;
    ++incoming_;
    if (!message.allocation) placed_.push_back(&message);

    std::size_t offset = 0;  // in a large payload
    for (std::size_t index = 0; index < draft.list.size(); ++index) {
        const Rts& rts = draft.list[index];
        const std::size_t place = message.header.has_buffers != 0 ? index : 0;
        const TypedBuffer whole = ops_.typed(message.places[place], draft.regions[place].get(),
                                             message.allocation ? MemoryType::host : MemoryType::unknown);
        rendezvous_.receive(incoming, peer, rts, whole.slice(offset, rts.size));
        if (message.header.has_buffers == 0) offset += rts.size;
    }
}

std::size_t LargeReceives::deliver() {
    std::size_t count = 0;
    if (!fetched_.empty()) channel_.control.push();  // a slow handler must not delay the FIN
    fetched_.drain([&](PeerMessages& from_peer) {
        // What the helper fetches during these handlers is for the next turn, or this one might never end.
        std::uint32_t left = from_peer.incoming.empty() ? 0 : from_peer.incoming.front().peer->inbox.fetching;
        for (; left != 0 && from_peer.incoming.front().children.empty(); --left, ++count) {
            Incoming& incoming = *ops_.find<Incoming>(from_peer.incoming.front().id);
            run_handler(incoming);
            ops_.finish(incoming);
        }
    });
    return count;
}

void LargeReceives::report_loss(const PeerState& peer, const Message& message, std::size_t size, const Status& cause) {
    errors_.report(failure(cause.code(), "lost a message of ", size, " bytes from ", name_of(peer.id), " for handler ",
                           handler_of(message.subject), ": ", cause.message()));
}

void LargeReceives::run_handler(Incoming& incoming) {
    const Message& message = incoming.message;
    PeerState& peer = *incoming.peer;
    const bool has_buffers = message.header.has_buffers != 0;
    const Bytes payload = has_buffers ? Bytes(message.inline_payload) : message.places[0];
    // A sender that gave up knows it. Only a program that placed the message has to hear, to take its memory back.
    if (incoming.failure.code() == Code::cancelled && message.allocation) return;
    if (incoming.failed()) {
        report_loss(peer, message, payload.size(), incoming.failure);
        return;
    }
    ++statistics_.large_handled;
    PayloadOwner owner = handlers_.owner_of(message.arrived);
    Batch batch{.source = peer.id,
                .immediate = message.header.immediate.get(),
                .placed = !has_buffers && !message.allocation,
                .payloads = payload.data(),
                .size = payload.size(),
                .count = 1,
                .owner = &owner};
    if (has_buffers) {
        batch.buffers = message.places;
    } else {
        owner.allocation = message.allocation;
    }
    if (message.call() != nullptr) {
        calls_.answer(peer, message.subject, *message.call(), batch);
    } else {
        handlers_.dispatch(message.subject, batch);
    }
}

}  // namespace weft::detail
