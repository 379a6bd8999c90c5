// Active messages and calls.

#include "torture/workload.hpp"

namespace torture {
namespace {

constexpr weft::Message<weft::Bytes> data_message{data_id};
constexpr weft::Message<std::uint64_t> echo_message{echo_id};
constexpr weft::Message<void> poke_message{poke_id};
constexpr weft::Message<weft::Bytes> end_message{end_id};

// The results of calls, in words: larger than the frames of a small memory budget, and larger than any frame.
constexpr std::size_t medium_result = 600;
constexpr std::size_t large_result = 9000;

std::uint64_t payload_key(std::uint32_t number, std::size_t size, std::uint32_t from, std::uint32_t to) {
    return (std::uint64_t{number} << 32U | from << 16U | to) + (size << 44U);
}

}  // namespace

void Workload::Sequence::advance_past(const Header& header) {
    next_number[header.origin] = header.number + 1;
    sure[header.origin] = header.sure_before[header.origin] + header.number % 2;
}

Workload::Header Workload::write_payload(std::span<std::byte> payload, const Stream& stream, std::uint32_t to,
                                         bool is_sure, bool has_immediate) const {
    Header header{stream.out.next_number[origin()], stream.out.sure, origin(),
                  static_cast<std::uint16_t>(has_immediate)};
    if (is_sure != (header.number % 2 == 1)) ++header.number;
    std::memcpy(payload.data(), &header, sizeof(header));
    test::fill(payload.subspan(sizeof(header)), payload_key(header.number, payload.size(), rank_, to));
    return header;
}

void Workload::read_payload(weft::Bytes payload, Stream& stream, std::uint32_t from,
                            std::optional<std::uint32_t> immediate) {
    Header header;
    if (payload.size() >= sizeof(header)) std::memcpy(static_cast<void*>(&header), payload.data(), sizeof(header));
    if (payload.size() < sizeof(header) || header.origin > handler ||
        !test::matches(payload.subspan(sizeof(header)), payload_key(header.number, payload.size(), from, rank_))) {
        verdict_.reject("a message was damaged");
        return;
    }
    verdict_.require(immediate == (header.has_immediate != 0 ? std::optional(header.number) : std::nullopt),
                     "a message has the wrong immediate");
    verdict_.require(header.number >= stream.in.next_number[header.origin], "a message came twice, or out of order");
    // The other origin may have had more accepted between this message's posting and its acceptance.
    const unsigned other = 1U - header.origin;
    stream.has_gap = stream.has_gap || header.sure_before[header.origin] != stream.in.sure[header.origin] ||
                     header.sure_before[other] > stream.in.sure[other];
    stream.in.advance_past(header);
}

void Workload::check_oldest_lease() {
    verdict_.require(std::ranges::equal(leases_.front().first.bytes(), leases_.front().second),
                     "a leased payload changed");
    leases_.pop_front();
}

void Workload::handle_data(Scope scope, const weft::Delivery& delivery, weft::Bytes payload) {
    const std::uint32_t from = delivery.source().rank().value();
    Stream& stream = peers_[from].active[scope];
    if (delivery.buffers().empty()) {
        read_payload(payload, stream, from, delivery.immediate());
    } else {
        Memory whole(payload.begin(), payload.end());
        for (const weft::Bytes buffer : delivery.buffers()) whole.insert(whole.end(), buffer.begin(), buffer.end());
        read_payload(whole, stream, from, delivery.immediate());
    }
    if (random_.one_in(32)) {
        if (const auto lease = delivery.lease()) leases_.emplace_back(*lease, Memory(payload.begin(), payload.end()));
    }
    if (random_.one_in(40) && !leases_.empty()) check_oldest_lease();
    if (random_.one_in(5)) send_echo(from);
    if (random_.one_in(16) && handlers_may_post_) post_some_operation();
}

template <std::size_t Words>
void Workload::answer_calls(Scope scope, weft::HandlerId id) {
    using Result = std::array<std::uint64_t, Words>;
    group(scope).on(weft::Call<weft::Bytes, Result>{id}, [this, scope](weft::Peer source, weft::Bytes argument) {
        const ModelLock::Callback held(lock_);
        const std::uint32_t from = source.rank().value();
        Stream& stream = peers_[from].active[scope];
        read_payload(argument, stream, from, std::nullopt);
        std::uint32_t number = 0;
        std::memcpy(&number, argument.data(), std::min(sizeof(number), argument.size()));
        Result result{};
        test::fill(weft::memory_of(result), payload_key(number, argument.size(), rank_, from));
        return result;
    });
}

void Workload::listen_for_messages(Scope scope) {
    group(scope).on(data_message, [this, scope](const weft::Delivery& delivery, weft::Bytes payload) {
        const ModelLock::Callback held(lock_);
        handle_data(scope, delivery, payload);
    });
    group(scope).on(poke_message, [this](weft::Peer /*source*/) {
        const ModelLock::Callback held(lock_);
        --balance_[pokes];
        for (int count = 0; count < 3 && handlers_may_post_; ++count) post_some_operation();
    });
    group(scope).on(end_message, [this, scope](weft::Peer source, weft::Bytes payload) {
        const ModelLock::Callback held(lock_);
        PeerModel& peer = peers_[source.rank().value()];
        read_payload(payload, peer.active[scope], source.rank().value(), std::nullopt);
        ++peer.ends_of_active;
    });
    answer_calls<1>(scope, small_call_id);
    answer_calls<medium_result>(scope, medium_call_id);
    answer_calls<large_result>(scope, large_call_id);
    if (scope != job) return;

    // Echoes are forwarded from handler to handler, also during `quiesce`, which must wait for the end of each chain.
    worker_->on(echo_message, [this](weft::Peer source, std::uint64_t number) {
        const ModelLock::Callback held(lock_);
        --balance_[echoes];
        verdict_.require(number == peers_[source.rank().value()].echoes_in++,
                         "a handler's message was lost, repeated or overtaken");
        if (random_.one_in(3)) send_echo(static_cast<std::uint32_t>(random_.below(peers_.size())));
    });
}

void Workload::send_echo(std::uint32_t to) {
    if (is_closing_ || !worker_->try_send(weft::Rank(to), echo_message, peers_[to].echoes_out).accepted()) return;
    ++peers_[to].echoes_out;
    ++balance_[echoes];
}

// An empty message, whose handler posts operations of its own.
void Workload::send_poke(std::uint32_t to) {
    weft::Group& members = group(some_scope(to));
    if (unless_peer_fails([&] { members.send(weft::Rank(to), poke_message); })) ++balance_[pokes];
}

// Small messages with no options, which are packed.
void Workload::send_burst(std::uint32_t to) {
    const Scope scope = some_scope(to);
    weft::Group& members = group(scope);
    Stream& stream = peers_[to].active[scope];
    Memory payload(sizeof(Header) + random_.below(3) * 12);
    for (std::uint64_t left = 1 + random_.below(random_.one_in(32) ? 200 : 20); left != 0; --left) {
        const Header header = write_payload(payload, stream, to, true);
        if (!unless_peer_fails([&] { members.send(weft::Rank(to), data_message, payload); })) return;
        stream.out.advance_past(header);
    }
}

// The payload is in one piece, or gathered from several, or followed by a buffer list.
void Workload::send(std::uint32_t to) {
    const Scope scope = some_scope(to);
    weft::Group& members = group(scope);
    Stream& stream = peers_[to].active[scope];
    Operation& operation = operations_->make(some_size(random_, eager_limit_));
    const Header header = write_payload(operation.memory, stream, to, operation.is_sure(), random_.one_in(2));

    const bool has_buffers = random_.one_in(4);
    std::vector<weft::Bytes> parts;
    std::vector<weft::Buffer> buffers;
    for (const Segment& segment : scatter(operation.memory)) {
        constexpr std::size_t surely_eager = 256;
        if (has_buffers && segment.offset + segment.memory.size() > surely_eager) {
            buffers.emplace_back().bytes = segment.memory;
        } else {
            parts.emplace_back(segment.memory);
        }
    }
    operation.has_completion = !operation.is_sure() || !buffers.empty() || !random_.one_in(3);
    const bool accepted = operations_->post(operation, [&](const weft::Completion& completion) {
        const weft::SendOptions options{
            .immediate = header.has_immediate != 0 ? std::optional(header.number) : std::nullopt,
            .completion = completion,
            .buffers = buffers,
            .timeout = operation.timeout};
        if (operation.is_tried) return members.try_send(weft::Rank(to), data_message, weft::Parts(parts), options);
        members.send(weft::Rank(to), data_message, weft::Parts(parts), options);
        return weft::Status();
    });
    if (accepted) stream.out.advance_past(header);
}

void Workload::send_end_of_active(std::uint32_t to) {
    for (unsigned scope = 0; scope < scopes_shared_with(to); ++scope) {
        Memory payload(sizeof(Header));
        write_payload(payload, peers_[to].active[scope], to, true);
        unless_peer_fails([&] { group(static_cast<Scope>(scope)).send(weft::Rank(to), end_message, payload); });
    }
}

// A call takes its place in the stream of active messages.
template <std::size_t Words>
void Workload::call_for(std::uint32_t to, weft::HandlerId id) {
    using Result = std::array<std::uint64_t, Words>;
    const Scope scope = some_scope(to);
    weft::Group& members = group(scope);
    Stream& stream = peers_[to].active[scope];
    Operation& operation = operations_->make(sizeof(Result) + some_size(random_, eager_limit_));
    auto* const result = reinterpret_cast<Result*>(operation.memory.data());
    const std::span<std::byte> argument = std::span(operation.memory).subspan(sizeof(Result));
    const Header header = write_payload(argument, stream, to, operation.is_sure());
    operation.then = [this, result,
                      key = payload_key(header.number, argument.size(), to, rank_)](const weft::Status& status) {
        verdict_.require(status.failed() || test::matches(weft::bytes_of(*result), key), "a call got the wrong result");
    };
    const bool accepted = operations_->post(operation, [&](const weft::Completion& completion) {
        const weft::Call<weft::Bytes, Result> which{id};
        const weft::CallOptions<Result> options{result, completion, operation.timeout};
        if (operation.is_tried) return members.try_call(weft::Rank(to), which, argument, options);
        members.call(weft::Rank(to), which, argument, options);
        return weft::Status();
    });
    if (accepted) stream.out.advance_past(header);
}

void Workload::call(std::uint32_t to) {
    if (!random_.one_in(3)) {
        call_for<1>(to, small_call_id);
    } else if (plan_.largest_payload >= large_result * sizeof(std::uint64_t) && random_.one_in(2)) {
        call_for<large_result>(to, large_call_id);
    } else {
        call_for<medium_result>(to, medium_call_id);
    }
}

}  // namespace torture
