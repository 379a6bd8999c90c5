// Tagged messages. A stream from each peer checks order under timeouts and cancels, and batches check matching.

#include "torture/workload.hpp"

namespace torture {
namespace {

constexpr weft::Tag stream_tag{0};
constexpr weft::Tag end_tag{1};
constexpr weft::Tag unused_tag{2};
constexpr std::uint64_t tags_in_batch = 4;

}  // namespace

void Workload::listen_for_tagged() {
    for (std::uint32_t source = 0; source < peers_.size(); ++source) {
        peers_[source].inbox.resize(plan_.largest_payload);
        receive_from(source);
        // Nothing is ever sent to it, so only the peer's failure or the runtime's end can end it.
        const auto ended = [this, source](const weft::Status& status) {
            const ModelLock::Callback held(lock_);
            if (status.code() == weft::Code::peer_failed) peers_[source].failed_at = weft::simulated_time();
        };
        worker_->post_receive({weft::Rank(source), unused_tag}, {}, {.completion = ended});
    }
}

void Workload::receive_from(std::uint32_t source) {
    const auto envelope = std::make_shared<weft::Envelope>();
    const auto ended = [this, source, envelope](const weft::Status& status) {
        const ModelLock::Callback held(lock_);
        PeerModel& peer = peers_[source];
        const bool had_matched = envelope->size != 0;
        if (status.done()) {
            read_payload(weft::Bytes(peer.inbox).first(envelope->size), peer.tagged, source, envelope->immediate);
            peer.has_end_of_tagged = envelope->tag == end_tag;
        } else if (status.code() == weft::Code::peer_failed ||
                   (status.code() == weft::Code::timed_out && had_matched)) {
            peer.tagged.may_have_gap = true;
        }
        if (!peer.has_end_of_tagged && !is_closing_) receive_from(source);
    };
    const weft::Timeout timeout = random_.one_in(4) ? operations_->some_timeout() : weft::forever;
    unless_peer_fails([&] {
        worker_->post_receive({weft::Rank(source), stream_tag, end_tag.value}, peers_[source].inbox,
                              {.envelope = envelope.get(), .completion = ended, .timeout = timeout});
    });
}

void Workload::send_tagged(std::uint32_t to) {
    Stream& stream = peers_[to].tagged;
    Operation& operation = operations_->make(some_size(random_, eager_limit_));
    operation.may_end_with = {weft::Code::rejected};  // by a receive whose time ran out
    operation.has_completion = !operation.is_sure() || !random_.one_in(3);
    const Header header = write_payload(operation.memory, stream, to, operation.is_sure(), random_.one_in(2));
    const bool accepted = operations_->post(operation, [&](const weft::Completion& completion) {
        const weft::SendOptions options{
            .immediate = header.has_immediate != 0 ? std::optional(header.number) : std::nullopt,
            .completion = completion,
            .timeout = operation.timeout};
        if (operation.is_tried) return worker_->try_send(weft::Rank(to), stream_tag, operation.memory, options);
        worker_->send(weft::Rank(to), stream_tag, operation.memory, options);
        return weft::Status();
    });
    if (accepted) stream.out.advance_past(header);
}

void Workload::send_end_of_tagged(std::uint32_t to) {
    Memory payload(sizeof(Header));
    write_payload(payload, peers_[to].tagged, to, true);
    unless_peer_fails([&] { worker_->send(weft::Rank(to), end_tag, payload); });
}

std::vector<Workload::BatchMessage> Workload::messages_of(const Batch& batch) const {
    Random random(batch.seed);
    std::vector<BatchMessage> messages(1 + random.below(random.one_in(8) ? 16 : 4));
    for (BatchMessage& message : messages) {
        message.tag = {batch.first_tag + random.below(tags_in_batch)};
        message.size = random.one_in(4) ? random.below(sizeof(Header)) : some_size(random);
        message.key = static_cast<std::uint32_t>(random());
    }
    return messages;
}

// An active message announces the batch, and its handler posts the receives. The messages that are sent before it
// arrive as unexpected messages. Those must not wait for the receiver's tag budget, which only the receives can free.
void Workload::send_batch(std::uint32_t to) {
    weft::Group& members = group(some_scope(to));
    // No other batch in the job has these tags, so a receive from any source has no race.
    const Batch batch{random_(), (std::uint64_t{rank_ + 1} << 32U | batches_++) * tags_in_batch};
    const auto send_one = [&](const BatchMessage& message, bool is_tried) {
        Operation& operation = operations_->make(message.size, false);
        operation.is_tried = is_tried;
        test::fill(operation.memory, message.key);
        return operations_->post(operation, [&](const weft::Completion& completion) {
            const weft::SendOptions options{.immediate = message.key, .completion = completion};
            if (is_tried) return members.try_send(weft::Rank(to), message.tag, operation.memory, options);
            members.send(weft::Rank(to), message.tag, operation.memory, options);
            return weft::Status();
        });
    };
    const std::vector<BatchMessage> messages = messages_of(batch);
    const std::size_t early = random_.below(messages.size() + 1);
    std::size_t sent = 0;
    while (sent < early && send_one(messages[sent], true)) ++sent;
    unless_peer_fails([&] { members.send(weft::Rank(to), weft::Message<Batch>{batch_id}, batch); });
    while (sent < messages.size() && send_one(messages[sent], false)) ++sent;
}

void Workload::listen_for_batches(Scope scope) {
    group(scope).on(weft::Message<Batch>{batch_id}, [this, scope](weft::Peer source, const Batch& batch) {
        const ModelLock::Callback held(lock_);
        if (!is_closing_) receive_batch(scope, source, batch);
    });
}

// Each receive aims at one message that is left, and must get the earliest one that it matches. It makes no difference
// whether that message or the receive comes first.
void Workload::receive_batch(Scope scope, weft::Peer source, const Batch& batch) {
    for (std::vector<BatchMessage> left = messages_of(batch); !left.empty();) {
        weft::Match match{.tag = left[random_.below(left.size())].tag};
        if (random_.one_in(2)) match.ignore = random_.below(tags_in_batch);
        // A receive from any source would not end with the sender's failure.
        if (plan_.peers_may_fail || random_.one_in(2)) match.source = source;
        const auto taken = std::ranges::find_if(left, [&](const BatchMessage& message) {
            return ((message.tag.value ^ match.tag.value) & ~match.ignore) == 0;
        });
        receive_one(scope, source, match, *taken);
        left.erase(taken);
    }
}

// It may claim the message first, and then discard it. Or it may cancel the receive, and post another.
void Workload::receive_one(Scope scope, weft::Peer source, const weft::Match& match, const BatchMessage& expected) {
    weft::Group& members = group(scope);
    const std::optional<weft::Claim> claim = random_.one_in(2) ? members.claim(match) : std::nullopt;
    if (claim && random_.one_in(2)) {
        verdict_.require(claim->envelope.immediate == expected.key, "a claim took the wrong message");
        members.discard(*claim);
        return;
    }
    for (bool is_posted = false; !is_posted;) {
        const std::size_t room = random_.one_in(8) ? expected.size / 2 : expected.size + random_.below(9);
        Operation& operation = operations_->make(room, false);
        if (room < expected.size) operation.may_end_with = {weft::Code::truncated};
        const auto envelope = std::make_shared<weft::Envelope>();
        operation.then = [this, &operation, envelope, source, expected, room](const weft::Status& status) {
            if (!status.done() && status.code() != weft::Code::truncated) return;
            verdict_.require(envelope->immediate == expected.key, "a receive matched the wrong message");
            verdict_.require(envelope->source == source && envelope->tag == expected.tag &&
                                 envelope->size == expected.size && status.done() == (room >= expected.size),
                             "a receive has the wrong envelope, or was truncated without an error");
            verdict_.require(
                test::matches(weft::Bytes(operation.memory).first(std::min(room, expected.size)), expected.key),
                "a tagged message was damaged");
        };
        weft::Ticket ticket;
        const bool accepted = operations_->post(operation, [&](const weft::Completion& completion) {
            const weft::ReceiveOptions options{.envelope = envelope.get(), .completion = completion};
            if (claim) {
                members.post_receive(*claim, operation.memory, options);
            } else {
                ticket = members.post_receive(match, operation.memory, options);
            }
            return weft::Status();
        });
        is_posted = !accepted || claim || !random_.one_in(4) || !members.cancel(ticket);
        if (!is_posted) operation.may_end_with = {weft::Code::cancelled};
    }
}

}  // namespace torture
