#include <weft/group.hpp>

#include "api/posting.hpp"

#include <algorithm>
#include <array>

// The public calls for active messages, calls and tagged messages.
namespace weft {

using detail::Awaited;
using detail::CallbackScope;
using detail::Engine;
using detail::Instant;
using detail::Notifier;
using detail::Origin;
using detail::WorkerCore;

namespace {

// Handlers run while a send waits for credit, and may change or free its payload. So an eager payload is copied before
// the wait. A rendezvous payload is read in place, and the program must leave it alone in any case.
template <class Post>
[[gnu::noinline]] void post_copy(WorkerCore& core, Peer peer, Parts parts, SendOptions options, Instant deadline,
                                 Post post) {
    std::array<std::byte, wire::largest_frame_limit> room;  // NOLINT(cppcoreguidelines-pro-type-member-init)
    Bytes copy;
    if (const std::size_t size = detail::total_size(parts); size <= core.worker().eager_limit(peer)) {
        std::byte* next = room.data();
        for (const Bytes part : parts) next = std::copy(part.begin(), part.end(), next);
        copy = {room.data(), size};
        parts = {&copy, 1};
        options.region = nullptr;
    }
    detail::post_blocking(core, peer, deadline,
                          [&](Engine& /*engine*/, Origin origin) { return post(parts, options, origin); });
}

/// Repeats `post(parts, options, origin)` until it is accepted.
template <class Post>
void post_payload(WorkerCore& core, Peer peer, Parts parts, const SendOptions& options, Instant deadline, Post post) {
    const Status status = post(parts, options, CallbackScope::origin());
    if (status.retry()) [[unlikely]] {
        post_copy(core, peer, parts, options, deadline, post);
    } else {
        status.throw_if_failed();
    }
}

// Whether a plain send must block until it ends: weft uses the caller's memory, and no completion reports the end.
bool must_wait(const Group& group, Peer peer, Parts parts, const SendOptions& options) {
    if (Notifier::wanted(options.completion) || CallbackScope::origin() == Origin::handler) return false;
    if (options.timestamps != nullptr) return true;
    const auto followed = [](const Buffer& buffer) { return Notifier::wanted(buffer.completion); };
    if (!options.buffers.empty()) return !std::all_of(options.buffers.begin(), options.buffers.end(), followed);
    const std::size_t size = detail::total_size(parts);
    return size > wire::eager_limit(wire::body_limit(wire::least_frame_limit)) &&
           size > group.worker().eager_limit(peer);
}

template <class Post>
void post_and_finish(WorkerCore& core, Peer peer, Parts parts, SendOptions options, Instant deadline, Post post) {
    Request request;
    options.completion = request;
    post_payload(core, peer, parts, options, deadline, post);
    detail::finish(core, request, Awaited::send);
}

void check_blocking_receive(const ReceiveOptions& options) {
    CallbackScope::forbid("receive()");
    if (options.envelope != nullptr || detail::Notifier::wanted(options.completion)) {
        detail::fail(Code::invalid_argument,
                     "receive() waits and returns the envelope: use post_receive() for a completion");
    }
}

}  // namespace

void Group::send(Peer peer, Message<Bytes> message, Parts parts, const SendOptions& options) {
    const Instant deadline = detail::deadline_after(options.timeout);
    const auto post = [&](Parts payload, const SendOptions& chosen, Origin origin) {
        return core_->try_send(*roster_, peer, message.id, payload, chosen, deadline, origin);
    };
    if (must_wait(*this, peer, parts, options)) [[unlikely]] {
        post_and_finish(*core_, peer, parts, options, deadline, post);
    } else {
        post_payload(*core_, peer, parts, options, deadline, post);
    }
}

void Group::send_bytes(Peer peer, HandlerId id, Bytes payload) {
    if (core_->is_private() && core_->engine().send_first(*roster_, peer, id, payload)) return;
    send(peer, Message<>{id}, Parts(&payload, 1));
}

Status Group::try_send(Peer peer, Message<Bytes> message, Parts parts, const SendOptions& options) {
    return core_->try_send(*roster_, peer, message.id, parts, options, detail::deadline_after(options.timeout),
                           CallbackScope::origin());
}

void Group::call_bytes(Peer peer, const detail::CallBytes& call, const Completion& completion) {
    const Instant deadline = detail::deadline_after(call.timeout);
    detail::post_or_finish(
        *core_, "a call with no completion", Awaited::call, completion, [&](const Completion& chosen) {
            post_payload(*core_, peer, {&call.argument, 1}, {}, deadline,
                         [&](Parts argument, const SendOptions& /*options*/, Origin origin) {
                             const detail::CallBytes current{call.id, argument[0], call.result, call.result_size};
                             return core_->post_with_deadline(deadline, [&](Engine& engine) {
                                 return engine.calls().post(*roster_, peer, current, chosen, origin);
                             });
                         });
        });
}

Status Group::try_call_bytes(Peer peer, const detail::CallBytes& call, const Completion& completion) {
    return core_->post_with_deadline(detail::deadline_after(call.timeout), [&](Engine& engine) {
        return engine.calls().post(*roster_, peer, call, completion, CallbackScope::origin());
    });
}

void Group::send(Peer peer, Tag tag, Bytes payload, const SendOptions& options) {
    const Instant deadline = detail::deadline_after(options.timeout);
    const auto post = [&](Parts parts, const SendOptions& chosen, Origin origin) {
        return core_->post_with_deadline(
            deadline, [&](Engine& engine) { return engine.send(*roster_, peer, tag, parts[0], chosen, origin); });
    };
    const bool may_wait = payload.size() > detail::TagSends::copy_limit || options.timestamps != nullptr;
    if (may_wait && must_wait(*this, peer, {&payload, 1}, options)) {
        post_and_finish(*core_, peer, {&payload, 1}, options, deadline, post);
    } else {
        post_payload(*core_, peer, {&payload, 1}, options, deadline, post);
    }
}

Status Group::try_send(Peer peer, Tag tag, Bytes payload, const SendOptions& options) {
    return core_->post_with_deadline(detail::deadline_after(options.timeout), [&](Engine& engine) {
        return engine.send(*roster_, peer, tag, payload, options, CallbackScope::origin());
    });
}

Envelope Group::receive(const Match& match, std::span<std::byte> buffer, const ReceiveOptions& options) {
    check_blocking_receive(options);
    Envelope envelope;
    Request request;
    const Ticket ticket = post_receive(match, buffer, {&envelope, request, options.region, options.timeout});
    // Another message's error may be the reason that this message never comes, so it interrupts an unmatched receive.
    const auto ended = [&] {
        if (core_->has_fault() && core_->engine().tag_receives().cancel(ticket)) core_->throw_fault();
        return !request.status().pending();
    };
    detail::wait_on_worker(*core_, ended, detail::WaitKind::uninterruptible, Awaited::receive);
    request.status().throw_if_failed();
    return envelope;
}

Envelope Group::receive(const Claim& claim, std::span<std::byte> buffer, const ReceiveOptions& options) {
    check_blocking_receive(options);
    Envelope envelope;
    Request request;
    post_receive(claim, buffer, {&envelope, request, options.region, options.timeout});
    detail::finish(*core_, request, Awaited::receive);
    return envelope;
}

Ticket Group::post_receive(const Match& match, std::span<std::byte> buffer, const ReceiveOptions& options) {
    return core_->use([&](Engine& engine) {
        const auto scope = core_->deadline_scope(detail::deadline_after(options.timeout));
        return engine.tag_receives().post(*roster_, match, buffer, options, CallbackScope::origin());
    });
}

void Group::post_receive(const Claim& claim, std::span<std::byte> buffer, const ReceiveOptions& options) {
    core_->use([&](Engine& engine) {
        const auto scope = core_->deadline_scope(detail::deadline_after(options.timeout));
        engine.tag_receives().post(*roster_, claim, buffer, options, CallbackScope::origin());
    });
}

bool Group::cancel(Ticket ticket) {
    return core_->use([&](Engine& engine) { return engine.tag_receives().cancel(ticket); });
}

std::optional<Envelope> Group::peek(const Match& match) const {
    const auto lock = core_->guard();
    return core_->engine().tag_receives().peek(*roster_, match);
}

std::optional<Claim> Group::claim(const Match& match) {
    const auto lock = core_->guard();
    return core_->engine().tag_receives().claim(*roster_, match);
}

void Group::discard(const Claim& claim) {
    core_->use([&](Engine& engine) { engine.tag_receives().discard(*roster_, claim); });
}

}  // namespace weft
