#include "protocol/calls.hpp"

#include "protocol/large_sends.hpp"

#include <cstring>
#include <limits>
#include <utility>

namespace weft::detail {

Status Calls::post(const Roster& group, Peer destination, const CallBytes& call, const Completion& completion,
                   Origin origin) {
    PeerState* const peer = kit_.context.find_member(group, destination);
    if (Status status = kit_.check_post(peer, destination, completion, origin); !status.done()) return status;
    if (!Notifier::wanted(completion)) return Notifier::missing("a call");
    if (call.result_size > std::numeric_limits<std::uint32_t>::max()) {
        return failure(Code::invalid_argument, "a call's result has ", call.result_size,
                       " bytes, and must be under 4 GiB");
    }
    const std::size_t charge = kit_.context.capped(Offers::footprint + call.result_size);
    if (!kit_.context.has_room(*peer, origin, charge)) return Code::retry;

    Pending& pending = calls_.create(Pending{.peer = peer,
                                             .handler = call.id,
                                             .result = static_cast<std::byte*>(call.result),
                                             .result_size = call.result_size,
                                             .missing = call.result_size});
    const wire::CallHead head{Pool<Pending>::index_of(pending), static_cast<std::uint32_t>(call.result_size)};
    const std::uint32_t subject = subject_of(group.id, call.id);
    const bool accepted =
        call.argument.size() <= wire::eager_limit(peer->body_limit)
            ? kit_.outbox.post(*peer, Item::of(wire::Kind::call, subject, head, {&call.argument, 1}), origin)
            : offer_argument(pending, subject, head, call.argument, origin);
    if (!accepted) {
        calls_.destroy(pending);
        return Code::retry;
    }
    pending.notifier = Notifier(completion);
    pending.timer = kit_.follow(pending.notifier, OperationKind::call, pending.id);
    pending.charge = kit_.context.charge(*peer, charge);
    ++kit_.context.statistics.messages_sent;
    kit_.context.statistics.bytes_sent += call.argument.size();
    return Code::pending;
}

bool Calls::offer_argument(Pending& call, std::uint32_t subject, const wire::CallHead& head, Bytes argument,
                           Origin origin) {
    Offered& offered = kit_.offer(*call.peer, {&argument, 1});
    call.offer = offered.id;
    if (!post_offer(kit_, offered, wire::Kind::call_offer, subject, {.immediate = {}, .call = head}, origin)) {
        return false;
    }
    ++kit_.context.statistics.large_sent;
    call.offering = true;
    call.entry = kit_.context.ledger.enter();
    offered.ended = [this, &call](const Status& status) {
        call.offering = false;
        call.entry.reset();
        if (status.failed()) fail_call(call, status.code(), status.message());  // its handler will not run
        end_if_over(call);
    };
    return true;
}

void Calls::on_reply(PeerState& peer, const wire::ReplyHead& head, Bytes data) {
    Pending* const call = calls_.at(head.call);
    const auto code = static_cast<Code>(head.code);
    const bool refused = code == Code::unknown_handler || code == Code::wrong_size || code == Code::call_failed;
    if (call == nullptr || call->peer != &peer || call->answered ||
        (!refused &&
         (head.code != 0 || data.size() > call->missing || head.offset > call->result_size - data.size()))) {
        kit_.context.malformed(peer, "it holds a reply that was not asked for");
        return;
    }
    if (refused) {
        fail_call(*call, code, printable(as_text(data)));
    } else {
        if (call->result != nullptr && !data.empty()) std::memcpy(call->result + head.offset, data.data(), data.size());
        call->missing -= data.size();
        call->answered = call->missing == 0;
    }
    end_if_over(*call);
}

void Calls::fail_call(Pending& call, Code code, std::string_view cause) {
    call.failure =
        failure(code, "a call to handler ", call.handler, " of ", name_of(call.peer->id), " failed: ", cause);
    call.answered = true;
}

void Calls::end_if_over(Pending& call) {
    if (!call.answered || call.offering) return;
    Notifier notifier = std::move(call.notifier);
    const Status status = call.failure;
    calls_.destroy(call);
    notifier.end(status, kit_.callbacks);
}

void Calls::abandon(const PeerState* peer, const Status& status) {
    calls_.for_each([&](Pending& call) {
        if (peer != nullptr && call.peer != peer) return;
        fail_call(call, status.code(), status.message());
        end_if_over(call);
    });
}

// It stays until its reply has come, since that names it by its place.
bool Calls::give_up(std::uint64_t id, Code why) {
    Pending* const call = calls_.find(id);
    if (call == nullptr || !kit_.offers.disown({&call->offer, 1})) return false;
    call->result = nullptr;
    return call->notifier.end(given_up(why, "a call to handler ", call->handler, " of ", name_of(call->peer->id)),
                              kit_.callbacks);
}

void Calls::explain(Reasons& reasons) {
    calls_.for_each([&](const Pending& call) {
        reasons.add(*call.peer, !call.notifier.wanted(),
                    concat("a call to handler ", call.handler, " has no reply from ", name_of(call.peer->id)));
    });
}

}  // namespace weft::detail
