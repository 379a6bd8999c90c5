#include "protocol/large_sends.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace weft::detail {

bool post_offer(const Toolkit& kit, Offered& offered, wire::Kind kind, std::uint32_t subject, wire::OfferHead head,
                Origin origin) {
    std::array<wire::Segment, wire::max_segments> segments{};
    const std::size_t count = offered.readable ? offered.parts.size() : 0;
    for (std::size_t index = 0; index < count; ++index) {
        const Offered::Part& part = offered.parts[index];
        segments[index] = {part.remote.address, part.remote.keys, part.bytes.size()};
    }
    head.transfer = offered.id;
    head.size = offered.size;
    const Bytes exposed = std::as_bytes(std::span(segments).first(count));
    if (kit.outbox.post(*offered.peer, Item::of(kind, subject, head, {&exposed, 1}), origin)) return true;
    kit.offers.withdraw(offered);
    return false;
}

Status LargeSends::post(PeerState& peer, const Item& payload, const SendOptions& options, Origin origin) {
    const bool copy = !Notifier::wanted(options.completion);
    const std::size_t charge = Offers::footprint + (copy ? payload.size : 0);
    if (Status status = kit_.context.check_copy(peer, payload.size, charge, origin); !status.done()) return status;
    if (!kit_.context.has_room(peer, origin, charge)) return Code::retry;

    Offered& offered =
        copy ? kit_.offers.copy_of(peer, payload.parts) : kit_.offer(peer, payload.parts, options.region);
    const wire::OfferHead head{.immediate = wire::Immediate::from(options.immediate), .call = {}};
    if (!post_offer(kit_, offered, wire::Kind::offer, payload.subject, head, origin)) return Code::retry;

    Send& send = begin(peer, payload, options, charge);
    send.offers = 1;
    send.timer = kit_.follow(send.notifier, OperationKind::large_send, send.id);
    send.payload_offer = offered.id;
    offered.ended = [this, &send](const Status& status) { end_offer(send, nullptr, status); };
    return copy ? Code::done : Code::pending;
}

LargeSends::Send& LargeSends::begin(PeerState& peer, const Item& payload, const SendOptions& options,
                                    std::size_t charge) {
    ++kit_.context.statistics.large_sent;
    return sends_.create(Send{.peer = &peer,
                              .subject = payload.subject,
                              .size = payload.size,
                              .notifier = Notifier(options.completion),
                              .charge = kit_.context.charge(peer, charge),
                              .entry = kit_.context.ledger.enter()});
}

Status LargeSends::check_bundle(const PeerState& peer, const Item& payload, const SendOptions& options) const {
    if (payload.size > wire::eager_limit(peer.body_limit) || options.buffers.size() > wire::max_buffers) {
        return failure(Code::invalid_argument, "a message has ", options.buffers.size(), " buffers and a payload of ",
                       payload.size, " bytes, but with buffers the limits are ", wire::max_buffers, " and ",
                       wire::eager_limit(peer.body_limit));
    }
    std::vector<const Request*> requests;
    if (const Request* const request = Notifier::request_of(options.completion)) requests.push_back(request);
    for (const Buffer& buffer : options.buffers) {
        if (!Notifier::wanted(buffer.completion) && !Notifier::wanted(options.completion)) {
            return Notifier::missing("a buffer, or else its message,");
        }
        if (Status status = Notifier::check(buffer.completion); !status.done()) return status;
        if (Status status = kit_.regions.check(buffer.region, buffer.bytes); !status.done()) return status;
        if (const Request* const request = Notifier::request_of(buffer.completion)) requests.push_back(request);
    }
    std::sort(requests.begin(), requests.end(), std::less<>());
    if (std::adjacent_find(requests.begin(), requests.end()) == requests.end()) return {};
    return failure(Code::invalid_argument, "one request cannot follow two buffers of a message. Use a counter.");
}

Status LargeSends::post_bundle(PeerState& peer, const Item& payload, const SendOptions& options, Origin origin) {
    const std::size_t count = options.buffers.size();
    const std::size_t charge = kit_.context.capped(payload.size + (count + 1) * Offers::footprint);
    if (!kit_.outbox.lets_begin(peer, origin) || !kit_.context.has_room(peer, origin, charge)) return Code::retry;
    if (Status status = check_bundle(peer, payload, options); !status.done()) return status;

    const wire::BundleHead head{static_cast<std::uint32_t>(payload.size), static_cast<std::uint32_t>(count),
                                wire::Immediate::from(options.immediate)};
    std::vector<std::byte> manifest(wire::manifest_size(head));
    auto next = manifest.begin();
    for (const Bytes part : payload.parts) next = std::copy(part.begin(), part.end(), next);

    Send& send = begin(peer, payload, options, charge);
    send.offers = count;
    send.buffer_notifiers.reserve(count);
    send.timer = kit_.follow(send.notifier, OperationKind::large_send, send.id);
    for (const Buffer& buffer : options.buffers) {
        Offered& offered = kit_.offer(peer, {&buffer.bytes, 1}, buffer.region);
        wire::store(&manifest[padded(payload.size) + send.buffer_offers.size() * sizeof(wire::Extent)],
                    offered.extent());
        send.size += offered.size;
        send.buffer_offers.push_back(offered.id);
        Notifier* const notifier = &send.buffer_notifiers.emplace_back(buffer.completion);
        if (Deadlines::Timer timer = kit_.follow(*notifier, OperationKind::large_send, send.id))
            send.timer = std::move(timer);
        offered.ended = [this, &send, notifier](const Status& status) { end_offer(send, notifier, status); };
    }
    offer_manifest(send, head, manifest);
    return Code::pending;
}

void LargeSends::offer_manifest(Send& send, const wire::BundleHead& head, Bytes manifest) {
    PeerState& peer = *send.peer;
    if (wire::record_header_size + sizeof(head) + manifest.size() <= peer.body_limit) {
        kit_.outbox.post(peer, Item::of(wire::Kind::bundle, send.subject, head, {&manifest, 1}), Origin::own);
        return;
    }
    Offered& offered = kit_.offers.copy_of(peer, {&manifest, 1});
    ++send.offers;
    offered.ended = [this, &send](const Status& status) {
        // Without the manifest the receiver knows of no buffer, and will end none.
        for (const std::uint64_t id : send.buffer_offers) {
            Offered* const buffer = status.failed() ? kit_.offers.find(id) : nullptr;
            if (buffer != nullptr) kit_.offers.end(*buffer, status);
        }
        end_offer(send, nullptr, status);
    };
    const wire::Extent extent = offered.extent();
    const Bytes tail = wire::bytes_of(extent);
    kit_.outbox.post(peer, Item::of(wire::Kind::bundle_offer, send.subject, head, {&tail, 1}), Origin::own);
}

void LargeSends::end_offer(Send& send, Notifier* buffer, const Status& status) {
    if (status.failed() && !send.failure.failed()) {
        const bool refused = status.code() != Code::peer_failed && status.code() != Code::cancelled;
        send.failure = refused ? failure(Code::rejected, name_of(send.peer->id), " rejected a message of ", send.size,
                                         " bytes for handler ", handler_of(send.subject), ": ", status.message())
                               : status;
    }
    if (buffer != nullptr) buffer->end(status.failed() ? send.failure : status, kit_.callbacks);
    if (--send.offers != 0) return;

    Notifier notifier = std::move(send.notifier);
    const Status outcome = send.failure;
    // Buffers have completions of their own where their message has none.
    const bool is_told = send.is_given_up || (!notifier.wanted() && !send.buffer_offers.empty());
    sends_.destroy(send);
    if (!is_told) kit_.end(notifier, outcome);
}

bool LargeSends::give_up(std::uint64_t id, Code why) {
    Send* const send = sends_.find(id);
    if (send == nullptr || !kit_.offers.disown({&send->payload_offer, 1}) || !kit_.offers.disown(send->buffer_offers))
        return false;
    const Status status = given_up(why, "a send of ", send->size, " bytes to ", name_of(send->peer->id));
    for (Notifier& buffer : send->buffer_notifiers) buffer.end(status, kit_.callbacks);
    send->notifier.end(status, kit_.callbacks);
    send->is_given_up = true;
    return true;
}

}  // namespace weft::detail
