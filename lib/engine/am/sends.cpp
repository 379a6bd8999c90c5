#include "engine/am/sends.hpp"
#include "base/layouts.hpp"

#include <algorithm>
#include <array>
#include <vector>

namespace weft::detail {
namespace {

using wire::am::LargeHeader;

/// A list of RTS that is itself too large for a frame. It is the last child of its message.
class ListSource final : public Source {
public:
    explicit ListSource(Ops& ops) noexcept : ops_(ops) {}

    // A receiver that did not get the list knows of no buffer, and will send FIN for none.
    Status on_refusal(const Status& reason) override {
        Status status = Source::on_refusal(reason);
        for (auto next = parent->children.begin(); &*next != this;) {
            Op& sibling = *next;
            ++next;  // first, since the sibling may end
            ops_.finish(sibling, status);
        }
        return status;
    }

private:
    Ops& ops_;
};

}  // namespace

/// A message whose data the receiver fetches. Its children are the sources of that data.
class MessageSends::Send final : public Op {
public:
    Send(HandlerId handler, std::size_t size) noexcept : handler_(handler), size_(size) {}

    [[nodiscard]] std::string describe() const override {
        return concat("a send of ", size_, " bytes to ", name_of(peer->id));
    }

    Status on_refusal(const Status& reason) override {
        return detail::failure(Code::rejected, name_of(peer->id), " rejected a message of ", size_,
                               " bytes for handler ", handler_, ": ", reason.message());
    }

    std::vector<std::byte> packed;  // the payload, if it is not read in place

private:
    HandlerId handler_;
    std::size_t size_;
};

inline Item MessageSends::item_of(const PeerState& peer, const RankMap& group, HandlerId handler, Parts payload) const {
    return {.kind = wire::am::messages,
            .subject = subject_of(group.id_at(peer.index), handler),
            .parts = payload,
            .size = total_size(payload),
            .run = {&statistics_.messages_sent, &statistics_.bytes_sent},
            .own_subject = subject_of(group.id, handler)};
}

// The program's limits are the strictest, so they serve a handler too. A refused send takes the general path.
bool MessageSends::post_in_burst(PeerState& peer, const RankMap& group, HandlerId handler, Bytes payload) {
    return outbox_.post(peer, item_of(peer, group, handler, {&payload, 1}), Origin::program);
}

Status MessageSends::post(PeerState& peer, const RankMap& group, HandlerId handler, Parts payload,
                          const SendOptions& options, const Post& call) {
    for (const Bytes part : options.region != nullptr ? payload : Parts()) {
        if (Status status = ops_.check_region(options.region, part); !status.done()) return status;
    }
    if (options.layout != nullptr || options.after != nullptr || ops_.devices().holds_any(payload, options.memory))
        [[unlikely]] {
        return post_indirect(peer, group, handler, payload, options, call);
    }
    return post_contiguous(peer, group, handler, payload, options, call,
                           {RegionAccess::state_of(options.region), MemoryType::host}, nullptr);
}

Status MessageSends::check_indirect(Parts payload, const SendOptions& options, const Post& call) const {
    if (options.after != nullptr && !call.is_followed()) return Notifier::missing("a send that waits for an event");
    if (options.after != nullptr && !options.buffers.empty() && ops_.devices().holds_any(payload, options.memory))
        return failure(Code::invalid_argument, "a message with buffers and an event must have its payload on the host");
    if (options.layout == nullptr) return {};
    if (payload.size() != 1 || !options.buffers.empty())
        return failure(Code::invalid_argument, "a message with a layout must be one part, with no buffers");
    return check_layout(*options.layout, payload[0].size(), false);
}

// For a payload that has a layout or an event, or is on a device. It is packed unless it can be read in place.
Status MessageSends::post_indirect(PeerState& peer, const RankMap& group, HandlerId handler, Parts payload,
                                   const SendOptions& options, const Post& call) {
    const Layout* const layout = options.layout;
    Devices& devices = ops_.devices();
    if (Status status = check_indirect(payload, options, call); !status.done()) return status;
    Status event = devices.query(options.after);
    if (event.failed()) return event;

    const std::size_t size = layout != nullptr ? size_of(*layout) : total_size(payload);
    const bool waits = event.pending() && (size != 0 || !options.buffers.empty());
    Whereabouts where{RegionAccess::state_of(options.region), options.memory, waits ? options.after : nullptr};
    const bool is_large = (size > peer.path.eager_limit() || waits) && options.buffers.empty();
    if (is_large && layout == nullptr && call.is_followed())
        return post_contiguous(peer, group, handler, payload, options, call, where, nullptr);
    if (is_large) {  // without packing it each time
        const std::size_t charge = large_footprint + (call.is_followed() ? 0 : size);
        if (Status status = backlog_.check_copy(peer, call.origin, size, charge); !status.done()) return status;
        if (!outbox_.admits(peer, call.origin, charge)) return Code::retry;
    }

    std::vector<std::byte> packed(size);
    where = {nullptr, MemoryType::host, where.after};
    if (layout != nullptr && waits) {
        where.blocks = {*layout, payload[0], RegionAccess::state_of(options.region)};
    } else if (Status status = layout != nullptr ? devices.pack(*layout, payload[0], packed)
                                                 : devices.gather(payload, packed.data());
               !status.done()) {
        return status;
    }
    const Bytes bytes = packed;
    return post_contiguous(peer, group, handler, {&bytes, 1}, options, call, where, &packed);
}

Status MessageSends::post_contiguous(PeerState& peer, const RankMap& group, HandlerId handler, Parts payload,
                                     const SendOptions& options, const Post& call, const Whereabouts& where,
                                     std::vector<std::byte>* packed) {
    Item message = item_of(peer, group, handler, payload);
    Status status;
    if (!options.buffers.empty()) {
        status = post_with_buffers(peer, message, options, call, where.after);
    } else if (select_protocol(peer.path, {Use::active_message, message.size}) == Protocol::eager &&
               where.after == nullptr) {
        status = post_eager(peer, message, options, call);
    } else {
        status = post_by_rendezvous(peer, message, options, call, where, packed);
    }
    if (status.accepted()) count(message.size);
    return status;
}

Status MessageSends::post_eager(PeerState& peer, Item& message, const SendOptions& options, const Post& call) {
    const auto post = [&](Item& item) {
        item.awaited = departures_.waits(call);
        return outbox_.post(peer, item, call) ? departures_.complete(peer, call) : Code::retry;
    };
    if (!options.immediate) return post(message);
    const auto immediate = wire::Immediate::from(options.immediate);
    Item item = Item::of(wire::am::with_immediate, message.subject, immediate, message.parts);
    return post(item);
}

void MessageSends::post_notification(PeerState& peer, std::uint32_t subject, std::uint32_t immediate) {
    const auto header = wire::Immediate::from(immediate);
    Item item = Item::of(wire::am::with_immediate, subject, header);
    item.passes_fences = true;  // as its put has
    outbox_.post(peer, item, Origin::internal);
    count(0);
}

Status MessageSends::post_by_rendezvous(PeerState& peer, const Item& message, const SendOptions& options,
                                        const Post& call, const Whereabouts& where, std::vector<std::byte>* packed) {
    const bool copies = !call.is_followed();
    const std::size_t for_packing = packed != nullptr ? backlog_.capped(message.size) : 0;
    const std::size_t charge = large_footprint + (copies ? message.size : for_packing);
    if (Status status = backlog_.check_copy(peer, call.origin, message.size, charge); !status.done()) return status;
    if (!outbox_.admits(peer, call.origin, charge)) return Code::retry;

    OpSpec spec = call.spec(&peer, Scope::flush, charge);
    spec.reports_failure = copies;
    auto& send = ops_.start<Send>(spec, handler_of(message.subject), message.size);
    if (packed != nullptr && !copies) send.packed = std::move(*packed);
    post_large(send, message.subject, {wire::Immediate::from(options.immediate)}, message.parts, where, call);
    ops_.finish(send);
    return copies ? Code::done : Code::pending;
}

void MessageSends::post_large(Op& parent, std::uint32_t subject, LargeHeader header, Parts payload,
                              const Whereabouts& where, const Post& call, const wire::am::CallHeader* as_call) {
    std::array<Rts, wire::am::max_parts> list;
    const auto start_source = [&](const TypedBuffer& buffer) -> Source& {
        return ops_.start<Source>({.peer = parent.peer, .parent = &parent, .scope = Scope::flush, .buffer = buffer});
    };
    if (!call.is_followed() || payload.size() > list.size()) {
        Source& source = start_source(TypedBuffer::to_read({}, call.is_followed() ? where.region : nullptr));
        call.is_followed() ? source.gather_from(payload) : source.keep_copy_of(payload);
        if (call.is_followed() && ops_.devices().holds_any(payload, where.memory))
            source.buffer.kind = MemoryKind::device;
        list[header.count++] = expose(source, where.after);
    } else {
        for (const Bytes part : payload) {
            if (part.empty()) continue;
            list[header.count++] =
                expose(start_source(ops_.typed(part, where.region, where.memory)), where.after, where.blocks);
        }
    }
    Bytes bytes = std::as_bytes(std::span(list).first(header.count));
    if (header.count == 1 && list[0].address == Rts::no_address) bytes = bytes.first(wire::am::short_list_size);
    post_list(parent, subject, header, bytes, call, as_call);
}

Rts MessageSends::expose(Source& source, DeviceEvent after, const std::optional<Rendezvous::Blocks>& blocks) {
    if (after != nullptr) rendezvous_.hold(source, after, {.peer = source.peer, .parent = &source}, blocks);
    return rendezvous_.expose(source);
}

Status MessageSends::check_buffers(const PeerState& peer, std::size_t payload_size, std::span<const Buffer> buffers,
                                   const Post& call) const {
    if (payload_size > peer.path.eager_limit() || buffers.size() > wire::am::max_buffers) {
        return failure(Code::invalid_argument, "a message has ", buffers.size(), " buffers and a payload of ",
                       payload_size, " bytes, but with buffers the limits are ", wire::am::max_buffers, " and ",
                       peer.path.eager_limit());
    }
    std::vector<const Request*> requests;
    if (const Request* const request = Notifier::request_of(call.completion)) requests.push_back(request);
    for (const Buffer& buffer : buffers) {
        if (!Notifier::wanted(buffer.completion) && !call.is_followed()) {
            return Notifier::missing("a buffer, or else its message,");
        }
        if (Status status = Notifier::check(buffer.completion); !status.done()) return status;
        if (Status status = ops_.check_region(buffer.region, buffer.bytes); !status.done()) return status;
        if (const Request* const request = Notifier::request_of(buffer.completion)) requests.push_back(request);
    }
    std::ranges::sort(requests);
    if (std::ranges::adjacent_find(requests) == requests.end()) return {};
    return failure(Code::invalid_argument, "one request cannot follow two buffers of a message. Use a counter.");
}

Status MessageSends::post_with_buffers(PeerState& peer, const Item& message, const SendOptions& options,
                                       const Post& call, DeviceEvent after) {
    const std::span<const Buffer> buffers = options.buffers;
    const std::size_t charge = backlog_.capped(message.size + (buffers.size() + 1) * Ops::footprint);
    if (!outbox_.admits(peer, call.origin, charge)) return Code::retry;
    if (Status status = check_buffers(peer, message.size, buffers, call); !status.done()) return status;

    const LargeHeader header{.immediate = wire::Immediate::from(options.immediate),
                             .count = static_cast<std::uint32_t>(buffers.size()),
                             .inline_size = static_cast<std::uint16_t>(message.size),
                             .has_buffers = 1};
    std::vector<std::byte> list(header.list_size());
    std::byte* next = list.data();
    for (const Bytes part : message.parts) next = std::copy(part.begin(), part.end(), next);
    next = list.data() + padded(message.size);

    std::size_t size = message.size;
    for (const Buffer& buffer : buffers) size += buffer.bytes.size();
    OpSpec spec = call.spec(&peer, Scope::flush, charge);
    spec.deadline = call.deadline;  // the buffers are followed even if the message is not
    Op& send = ops_.start<Send>(spec, handler_of(message.subject), size);
    for (const Buffer& buffer : buffers) {
        auto& source = ops_.start<Source>({.peer = &peer,
                                           .parent = &send,
                                           .completion = &buffer.completion,
                                           .scope = Scope::flush,
                                           .buffer = ops_.typed(buffer.bytes, RegionAccess::state_of(buffer.region))});
        wire::store(next, expose(source, after));
        next += sizeof(Rts);
    }
    post_list(send, message.subject, header, list, call);
    ops_.finish(send);
    return Code::pending;
}

void MessageSends::post_list(Op& parent, std::uint32_t subject, const LargeHeader& header, Bytes list, const Post& call,
                             const wire::am::CallHeader* as_call) {
    PeerState& peer = *parent.peer;
    wire::Kind kind = as_call != nullptr ? wire::am::large_call : wire::am::large;
    Rts of_list;
    if (wire::record_header_size + sizeof(header) + list.size() > peer.path.body_limit) {
        auto& source = ops_.start<ListSource>({.peer = &peer, .parent = &parent}, ops_);
        source.keep_copy_of({&list, 1});
        of_list = rendezvous_.expose(source);
        kind = wire::am::large_indirect;
        list = wire::bytes_of(of_list);
    }
    const std::array parts{as_call != nullptr ? wire::bytes_of(*as_call) : Bytes(), wire::bytes_of(header), list};
    Item item{.kind = kind, .subject = subject, .parts = parts, .size = total_size(parts)};
    item.timed = call.timed_frame;
    outbox_.post(peer, item, Origin::internal);
    ++statistics_.large_sent;
}

}  // namespace weft::detail
