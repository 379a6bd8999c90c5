#include <weft/group.hpp>

#include "api/posting.hpp"
#include "base/extents.hpp"
#include "base/layouts.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

// The public calls for active messages, calls and tagged messages.
namespace weft {

using detail::Awaited;
using detail::CallbackScope;
using detail::Engine;
using detail::Instant;
using detail::Notifier;
using detail::Origin;
using detail::PeerState;
using detail::Post;
using detail::RankMap;
using detail::WorkerCore;

namespace {

// Handlers run while a send waits for room, and may change or free its payload. So the send goes on with a copy if the
// payload is on the host, and fits a frame or has to be packed anyway. Any other must stay until the send is accepted.
template <class TryPost>
[[gnu::noinline]] void wait_and_post(WorkerCore& core, Peer peer, Parts parts, SendOptions options, Instant deadline,
                                     TryPost try_post) {
    std::array<std::byte, wire::largest_frame_limit> room;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    Bytes copy;
    std::vector<std::byte> packed;
    const bool is_ready = std::ranges::all_of(parts, [&](Bytes part) { return core.is_ready_on_host(part, options); });
    if (is_ready && options.layout != nullptr && detail::size_of(*options.layout) <= detail::tagged_copy_limit) {
        packed.resize(detail::size_of(*options.layout));
        detail::pack(*options.layout, parts[0], packed);
        copy = packed;
        const Layout whole{packed.size()};  // so that the engine makes its own copy
        options.region = nullptr;
        options.layout = &whole;
        detail::post_blocking(core, peer, deadline,
                              [&](Origin origin) { return try_post({&copy, 1}, options, origin); });
        return;
    }
    if (const std::size_t size = detail::total_size(parts); is_ready && size <= core.worker().eager_limit(peer)) {
        std::byte* next = room.data();
        for (const Bytes part : parts) next = std::copy(part.begin(), part.end(), next);
        copy = {room.data(), size};
        parts = {&copy, 1};
        options.region = nullptr;
    }
    detail::post_blocking(core, peer, deadline, [&](Origin origin) { return try_post(parts, options, origin); });
}

/// Repeats `try_post(parts, options, origin)` until it is accepted.
template <class TryPost>
void post_payload(WorkerCore& core, Peer peer, Parts parts, const SendOptions& options, Instant deadline,
                  TryPost try_post) {
    const Status status = try_post(parts, options, CallbackScope::origin());
    if (status.retry()) [[unlikely]] {
        wait_and_post(core, peer, parts, options, deadline, try_post);
    } else {
        status.throw_if_failed();
    }
}

/// Whether a blocking send must wait for its end, because its payload is read in place and it has no completion.
bool must_wait(const Group& group, Peer peer, Parts parts, const SendOptions& options) {
    if (Notifier::wanted(options.completion) || CallbackScope::origin() == Origin::handler) return false;
    if (options.timestamps != nullptr) return true;
    const auto followed = [](const Buffer& buffer) { return Notifier::wanted(buffer.completion); };
    if (!options.buffers.empty()) return !std::all_of(options.buffers.begin(), options.buffers.end(), followed);
    const std::size_t size = detail::total_size(parts);
    // So small a payload is eager on every path, which saves looking up the peer under the lock.
    constexpr std::size_t least_eager_limit = wire::eager_limit(wire::body_limit(wire::least_frame_limit));
    return size > least_eager_limit && size > group.worker().eager_limit(peer);
}

template <class TryPost>
void post_and_wait(WorkerCore& core, Peer peer, Parts parts, SendOptions options, Instant deadline, TryPost try_post) {
    detail::SpareRequest spare(core);
    options.completion = spare.request;
    post_payload(core, peer, parts, options, deadline, try_post);
    detail::wait_for_end(core, spare.request, Awaited::send);
}

/// A blocking send that has no completion waits for its event here, and so can still be eager.
bool must_await_event(const SendOptions& options) {
    return options.after != nullptr && !Notifier::wanted(options.completion) &&
           CallbackScope::origin() == Origin::program;
}

/// Returns the options for the rest of the send.
[[gnu::noinline]] SendOptions await_event(WorkerCore& core, SendOptions options) {
    detail::SpareRequest spare(core);
    const Completion completion = spare.request;
    const Post call = detail::make_post(completion, options.timeout);
    core.use([&](Engine& engine) {
        engine.peers().check_open(call.origin).throw_if_failed();
        engine.ops().start_after(std::exchange(options.after, nullptr), call.spec(nullptr, detail::Scope::none));
    });
    detail::wait_for_end(core, spare.request, Awaited::send);
    return options;
}

Status try_send_message(WorkerCore& core, const RankMap& group, Peer destination, HandlerId handler, Parts payload,
                        const SendOptions& options, const Post& call) {
    const std::uint32_t subject = detail::subject_of(group.id, handler);
    return core.post([&](Engine& engine) {
        // A worker with a lock hides its cursors from the inline send, so they are tried here, under the lock.
        const bool is_plain = payload.size() == 1 && !options.immediate && !call.is_followed() &&
                              options.region == nullptr && options.buffers.empty() && options.timestamps == nullptr &&
                              options.layout == nullptr && core.is_ready_on_host(payload[0], options);
        if (is_plain && append(engine.cursors(), destination, subject, payload[0])) return Status();
        return engine.send_to(group, destination, detail::total_size(payload), options.timestamps, call,
                              [&](PeerState& peer, const Post& send) {
                                  return engine.modules().am.sends.post(peer, group, handler, payload, options, send);
                              });
    });
}

// With no helper, a send that has a completion ends only when its frame has left.
[[gnu::always_inline]] inline bool send_short(WorkerCore& core, const RankMap& group, Peer destination, Tag tag,
                                              Bytes payload, const SendOptions& options) {
    const bool ends_at_once = core.wait_settings().has_helper ? Notifier::needs_no_telling(options.completion)
                                                              : !Notifier::wanted(options.completion);
    if (!core.is_private() || !ends_at_once || options.immediate || options.region != nullptr ||
        !options.buffers.empty() || options.timestamps != nullptr || options.layout != nullptr ||
        !core.is_ready_on_host(payload, options))
        return false;
    const auto lock = core.lock_privately();
    return core.engine().send_short(group, destination, tag, payload);
}

Status try_send_tagged(WorkerCore& core, const RankMap& group, Peer destination, Tag tag, Bytes payload,
                       const SendOptions& options, const Post& call) {
    return core.post([&](Engine& engine) {
        if (Status status = engine.modules().agree.check_revoked(group.id); !status.done()) return status;
        return engine.send_to(
            group, destination, payload.size(), options.timestamps, call, [&](PeerState& peer, const Post& send) {
                return engine.modules().tag.sends.post(peer, group.id_at(peer.index), tag, payload, options, send);
            });
    });
}

[[gnu::noinline]] void send_tagged(const Group& group, WorkerCore& core, const RankMap& members, Peer peer, Tag tag,
                                   Bytes payload, const SendOptions& given) {
    const Instant deadline = detail::deadline_after(given.timeout);
    std::optional<SendOptions> after_event;
    const SendOptions& options = must_await_event(given) ? after_event.emplace(await_event(core, given)) : given;
    const auto try_post = [&](Parts parts, const SendOptions& chosen, Origin origin) {
        return try_send_tagged(core, members, peer, tag, parts[0], chosen,
                               {chosen.completion, origin, deadline.time_since_epoch()});
    };
    const bool may_wait = payload.size() > detail::tagged_copy_limit || options.timestamps != nullptr;
    if (may_wait && must_wait(group, peer, {&payload, 1}, options)) {
        post_and_wait(core, peer, {&payload, 1}, options, deadline, try_post);
    } else {
        post_payload(core, peer, {&payload, 1}, options, deadline, try_post);
    }
}

Status try_post_call(WorkerCore& core, const RankMap& group, Peer destination, const detail::CallBytes& request,
                     const Post& call) {
    return core.post([&](Engine& engine) {
        return engine.post_to(group, destination, call, [&](PeerState& peer) {
            return engine.modules().am.calls.post(peer, group.id_at(peer.index), request, call);
        });
    });
}

// An error of the worker may be the reason why the message will never come, so it ends an unmatched receive.
[[gnu::always_inline]] inline void wait_for_receive(detail::WorkerCore& core, const Request& request, Ticket ticket) {
    const auto ended = [&] {
        if (core.has_pending_error() && core.engine().modules().tag.receives.cancel(ticket)) core.throw_pending_error();
        return !Notifier::is_pending(request);
    };
    detail::wait_on_worker(core, ended, detail::WaitKind::uninterruptible, Awaited::receive);
    if (!Notifier::is_done(request)) request.status().throw_if_failed();
}

void check_blocking_receive(const ReceiveOptions& options) {
    CallbackScope::forbid("receive()");
    if (options.envelope != nullptr || Notifier::wanted(options.completion)) {
        detail::fail(Code::invalid_argument,
                     "receive() waits and returns the envelope: use post_receive() for a completion");
    }
}

}  // namespace

void Group::send(Peer peer, Message<Bytes> message, Parts parts, const SendOptions& options) {
    const Instant deadline = detail::deadline_after(options.timeout);
    std::optional<SendOptions> after_event;
    const SendOptions& ready = must_await_event(options) ? after_event.emplace(await_event(*core_, options)) : options;
    const auto try_post = [&](Parts payload, const SendOptions& chosen, Origin origin) {
        return try_send_message(*core_, *rank_map_, peer, message.id, payload, chosen,
                                {chosen.completion, origin, deadline.time_since_epoch()});
    };
    if (must_wait(*this, peer, parts, ready)) [[unlikely]] {
        post_and_wait(*core_, peer, parts, ready, deadline, try_post);
    } else {
        post_payload(*core_, peer, parts, ready, deadline, try_post);
    }
}

void Group::send_bytes(Peer peer, HandlerId id, Bytes payload) {
    if (core_->is_private() && core_->is_on_host(payload)) {
        if (span_cursors_.slots != cursors_.slots && detail::append(cursors_, peer, prefix_ | id, payload)) return;
        const auto lock = core_->lock_privately();
        if (core_->engine().send_plain(*rank_map_, peer, id, payload)) return;
    }
    send(peer, Message<>{id}, Parts(&payload, 1));
}

Status Group::try_send(Peer peer, Message<Bytes> message, Parts parts, const SendOptions& options) {
    return try_send_message(*core_, *rank_map_, peer, message.id, parts, options,
                            detail::make_post(options.completion, options.timeout));
}

void Group::call_bytes(Peer peer, const detail::CallBytes& call, const Completion& completion) {
    const Instant deadline = detail::deadline_after(call.timeout);
    const auto post = [&](const Completion& chosen) {
        const auto try_post = [&](Parts argument, const SendOptions& /*options*/, Origin origin) {
            return try_post_call(*core_, *rank_map_, peer,
                                 {call.id, argument[0], call.result, call.result_size, forever, call.resize},
                                 {chosen, origin, deadline.time_since_epoch()});
        };
        post_payload(*core_, peer, {&call.argument, 1}, {}, deadline, try_post);
    };
    detail::post_or_finish(*core_, "a call with no completion", Awaited::call, completion, post);
}

Status Group::try_call_bytes(Peer peer, const detail::CallBytes& call, const Completion& completion) {
    return try_post_call(*core_, *rank_map_, peer, call, detail::make_post(completion, call.timeout));
}

void Group::send(Peer peer, Tag tag, Bytes payload, const SendOptions& options) {
    if (!send_short(*core_, *rank_map_, peer, tag, payload, options))
        send_tagged(*this, *core_, *rank_map_, peer, tag, payload, options);
}

Status Group::try_send(Peer peer, Tag tag, Bytes payload, const SendOptions& options) {
    if (send_short(*core_, *rank_map_, peer, tag, payload, options)) return {};
    return try_send_tagged(*core_, *rank_map_, peer, tag, payload, options,
                           detail::make_post(options.completion, options.timeout));
}

Envelope Group::receive(const Match& match, std::span<std::byte> buffer, const ReceiveOptions& options) {
    check_blocking_receive(options);
    Envelope envelope;
    detail::SpareRequest spare(*core_);
    const Ticket ticket = post_receive(
        match, buffer,
        {&envelope, spare.request, options.region, options.timeout, options.layout, options.memory, options.after});
    wait_for_receive(*core_, spare.request, ticket);
    return envelope;
}

Envelope Group::send_receive(Peer peer, Tag tag, Bytes payload, const Match& match, std::span<std::byte> buffer,
                             Timeout timeout) {
    CallbackScope::forbid("send_receive()");
    std::vector<std::byte> copy;
    if (detail::Extent::of(payload).overlaps(detail::Extent::of(buffer))) {
        copy.resize(payload.size());
        core_->use([&](Engine& engine) { return engine.devices().copy(copy.data(), payload); }).throw_if_failed();
        payload = copy;
    }
    Envelope envelope;
    detail::SpareRequest spare(*core_);
    const Ticket ticket = post_receive(match, buffer, {&envelope, spare.request, nullptr, timeout});
    try {
        send(peer, tag, payload, {.timeout = timeout});
    } catch (...) {
        cancel(ticket);
        detail::wait_on_worker(
            *core_, [&] { return !Notifier::is_pending(spare.request); }, detail::WaitKind::uninterruptible,
            Awaited::receive);
        throw;
    }
    wait_for_receive(*core_, spare.request, ticket);
    return envelope;
}

Envelope Group::receive(const Claim& claim, std::span<std::byte> buffer, const ReceiveOptions& options) {
    check_blocking_receive(options);
    Envelope envelope;
    detail::SpareRequest spare(*core_);
    post_receive(
        claim, buffer,
        {&envelope, spare.request, options.region, options.timeout, options.layout, options.memory, options.after});
    detail::WorkerCore& core = *core_;  // a handler may destroy this group
    const std::uint32_t turns = core.turns();
    detail::wait_for_end(core, spare.request, Awaited::receive);
    core.end_blocking_call(turns);
    return envelope;
}

Ticket Group::post_receive(const Match& match, std::span<std::byte> buffer, const ReceiveOptions& options) {
    const Request* const request = Notifier::request_of(options.completion);
    if (request != nullptr && Notifier::is_reusable(*request) && core_->is_private() && options.region == nullptr &&
        options.timeout == forever && options.layout == nullptr && core_->is_ready_on_host(buffer, options)) {
        const auto lock = core_->lock_privately();
        const Ticket ticket =
            core_->engine().modules().tag.receives.post_plain(*rank_map_, match, buffer, options.envelope, *request);
        if (ticket.id != 0) return ticket;
    }
    const Post call = detail::make_post(options.completion, options.timeout);
    return core_->use(
        [&](Engine& engine) { return engine.modules().tag.receives.post(*rank_map_, match, buffer, options, call); });
}

void Group::post_receive(const Claim& claim, std::span<std::byte> buffer, const ReceiveOptions& options) {
    const Post call = detail::make_post(options.completion, options.timeout);
    core_->use([&](Engine& engine) { engine.modules().tag.receives.post(*rank_map_, claim, buffer, options, call); });
}

bool Group::cancel(Ticket ticket) {
    return core_->use([&](Engine& engine) { return engine.modules().tag.receives.cancel(ticket); });
}

std::optional<Envelope> Group::peek(const Match& match) const {
    const auto lock = core_->guard();
    return core_->engine().modules().tag.receives.peek(*rank_map_, match);
}

std::optional<Claim> Group::claim(const Match& match) {
    const auto lock = core_->guard();
    return core_->engine().modules().tag.receives.claim(*rank_map_, match);
}

void Group::discard(const Claim& claim) {
    core_->use([&](Engine& engine) { engine.modules().tag.receives.discard(*rank_map_, claim); });
}

}  // namespace weft
