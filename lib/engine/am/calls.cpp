#include "engine/am/calls.hpp"

#include "engine/am/peer_messages.hpp"

#include <utility>

namespace weft::detail {

using wire::am::CallHeader;
using wire::am::ReplyHeader;

void reply(const Batch& batch, Bytes result) {
    const ReplyTo& to = *batch.owner->reply_to;
    const std::scoped_lock lock(batch.owner->leases.lock);
    to.calls.reply(to.peer, to.call, result);
}

/// Its buffer is for the result. Its children carry a large argument or a large result.
class Calls::Call final : public Op {
public:
    explicit Call(const CallBytes& request) noexcept
        : result(request.result),
          element(request.result_size & ~any_number),
          resize(request.resize),
          handler_(request.id) {}

    [[nodiscard]] std::string describe() const override {
        return concat("a call to handler ", handler_, " of ", name_of(peer->id));
    }

    // The handler does not run if the argument did not arrive, so no reply will come.
    Status on_refusal(const Status& reason) override {
        finished = true;
        return reason;
    }

    void on_end() override {
        if (failed()) failure = detail::failure(failure.code(), describe(), " failed: ", failure.message());
    }

    void* result;
    std::size_t element;
    decltype(CallBytes::resize) resize;

private:
    HandlerId handler_;
};

/// A copy of a result that does not fit a frame.
class Calls::LargeReply final : public Source {
public:
    explicit LargeReply(Inbox& inbox) noexcept : inbox_(inbox) {}

    [[nodiscard]] std::string describe() const override { return concat("a reply to ", name_of(peer->id)); }

    void on_end() override {
        --peer->state<PeerMessages>().large_replies;
        inbox_.retry_stalled();
    }

private:
    Inbox& inbox_;
};

Status Calls::post(PeerState& peer, GroupId group, const CallBytes& request, const Post& call) {
    if (!call.is_followed()) return Notifier::missing("a call");
    if (request.result != nullptr && ops_.devices().holds({static_cast<std::byte*>(request.result), 1}))
        return failure(Code::invalid_argument, "the result of a call cannot be stored on a GPU");
    Bytes argument = request.argument;
    const bool is_eager = select_protocol(peer.path, {Use::active_message, argument.size()}) == Protocol::eager;
    const std::size_t room = request.resize != nullptr ? 0 : request.result_size;
    const std::size_t charge = backlog_.capped((is_eager ? Ops::footprint : MessageSends::large_footprint) + room);
    if (!channel_.outbox.admits(peer, call.origin, charge) ||
        (is_eager && !backlog_.admits(peer, call.origin, charge + argument.size()))) {
        return Code::retry;
    }

    std::vector<std::byte> copy;
    if (Status status = is_eager ? ops_.devices().bring_to_host(argument, copy) : Status(); !status.done())
        return status;
    OpSpec spec = call.spec(&peer, Scope::quiesce, charge);
    spec.buffer = {static_cast<std::byte*>(request.result), room, nullptr,
                   request.result != nullptr ? MemoryKind::host : MemoryKind::none};
    Op& op = ops_.start<Call>(spec, request);
    const CallHeader header{op.id, request.result_size};
    const std::uint32_t subject = subject_of(group, request.id);
    if (is_eager) {
        channel_.outbox.post(peer, Item::of(wire::am::call, subject, header, {&argument, 1}), Origin::internal);
    } else {
        sends_.post_large(op, subject, {}, {&argument, 1}, {}, call, &header);
    }
    sends_.count(argument.size());
    return Code::pending;
}

bool Calls::make_room(Call& call, std::size_t size) const {
    if (call.resize == nullptr) return size == call.buffer.size;
    if (size % call.element != 0) return false;
    call.buffer.size = size;
    if (!call.buffer.has_memory()) return true;
    try {
        if (size > allocation_limit_) throw std::bad_alloc();
        call.buffer.data = call.resize(call.result, size).data();
    } catch (const std::bad_alloc&) {
        call.buffer.kind = MemoryKind::none;
        call.fail(failure(Code::rejected, "its result of ", size,
                          " bytes is over WEFT_ALLOCATION_LIMIT, or cannot be allocated"));
    }
    return true;
}

bool Calls::on_reply(const Received& received) {
    PeerState& peer = received.peer;
    Bytes data = received.item();
    const std::optional<ReplyHeader> header = wire::take<ReplyHeader>(data);
    auto* const call = header ? ops_.find<Call>(header->call, peer) : nullptr;
    if (call == nullptr || call->finished) return false;

    Status status;
    if (received.kind() == wire::am::large_reply) {
        const std::optional<Rts> rts = wire::take_all<Rts>(data);
        if (!rts || !make_room(*call, rts->size)) return false;
        if (call->buffer.has_memory()) {
            rendezvous_.receive(*call, peer, *rts, call->buffer);
        } else {
            rendezvous_.send_fin(peer, rts->source_op, {});
        }
    } else if (header->code == 0) {
        if (!make_room(*call, data.size())) return false;
        copy_at(call->buffer, 0, data);
    } else {
        const auto code = static_cast<Code>(header->code);
        if (code != Code::unknown_handler && code != Code::wrong_size && code != Code::call_failed) return false;
        status = {code, printable(as_text(data))};
    }
    ops_.finish(*call, status);
    return true;
}

bool Calls::may_answer(const PeerState& peer) noexcept {
    constexpr std::uint32_t most_large_replies = 2;
    const auto* const state = peer.find_state<PeerMessages>();
    return !Control::is_congested(peer) && (state == nullptr || state->large_replies < most_large_replies);
}

void Calls::answer(PeerState& peer, std::uint32_t subject, const CallHeader& call, Batch batch) {
    ReplyTo reply_to{*this, peer, call.call};
    batch.owner->reply_to = &reply_to;
    if (const Status status = handlers_.dispatch_call(subject, call, batch); status.failed()) {
        reply_to.is_deferred ? errors_.report(status)
                             : refuse(peer, call.call, status.code(), std::as_bytes(std::span(status.message())));
    }
    batch.owner->reply_to = nullptr;
    // Like the first message of a burst, so that a lone reply does not wait for the other handlers of the turn.
    const std::uint64_t burst = channel_.outbox.burst();
    if (std::exchange(last_burst_, burst) != burst) channel_.control.push(peer);
}

void Calls::refuse(PeerState& peer, std::uint64_t call, Code code, Bytes reason) {
    channel_.control.post(peer, wire::am::reply, ReplyHeader{call, static_cast<std::uint64_t>(code)}, 0,
                          reason.first(std::min(reason.size(), peer.path.eager_limit())));
}

void Calls::reply_later(PeerState& peer, std::uint64_t call, Code code, Bytes data) {
    code == Code::done ? reply(peer, call, data) : refuse(peer, call, code, data);
    channel_.control.push(peer);
}

void Calls::reply(PeerState& peer, std::uint64_t call, Bytes result) {
    std::vector<std::byte> copy;
    if (const Status status = ops_.devices().bring_to_host(result, copy); status.failed()) {
        refuse(peer, call, Code::call_failed, std::as_bytes(std::span(status.message())));
        return;
    }
    if (select_protocol(peer.path, {Use::active_message, result.size()}) == Protocol::eager) {
        channel_.control.post(peer, wire::am::reply, ReplyHeader{call}, 0, result);
        return;
    }
    auto& source = ops_.start<LargeReply>({.peer = &peer, .scope = Scope::quiesce}, channel_.inbox);
    ++peer.state<PeerMessages>().large_replies;
    source.keep_copy_of({&result, 1});
    const Rts rts = rendezvous_.expose(source);
    channel_.control.post(peer, wire::am::large_reply, ReplyHeader{call}, 0, wire::bytes_of(rts));
}

}  // namespace weft::detail
