// Active messages and calls.

#include "check/check.hpp"
#include "check/stream.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

namespace tool::check {
namespace {

constexpr std::size_t ring_buffers = 4;
constexpr std::size_t ring_buffer_size = std::size_t{64} << 10U;
constexpr std::size_t ring_turns = 5;

void add_every_size(Sizes& sizes, std::size_t least, std::size_t most) {
    for (std::size_t size = least; size <= most; ++size) sizes.push_back(size);
}

void empty_messages(Trial& trial) {
    Stream::open(trial, {.sizes = fixed(Sizes(32, 0)), .immediates = true}).exchange();
}

// The inject limit applies to frames, whose header size is not public, so try every size that could be at the boundary.
void injected_messages(Trial& trial) {
    const auto sizes = [](const Link& link) {
        constexpr std::size_t longest_header = 96;
        const std::size_t edge = std::min(link.inject_limit, link.eager_limit);
        Sizes all;
        add_every_size(all, 1, 64);
        if (edge > 64) add_every_size(all, std::max(edge, 65 + longest_header) - longest_header, edge);
        return all;
    };
    Stream::open(trial, {.sizes = sizes}).exchange();
    if (trial.outward().is_local()) return;
    trial.evidence().note(fmt::format("the inject limit is {} bytes", trial.outward().inject_limit));
}

void messages_at_eager_limit(Trial& trial) {
    static constexpr std::size_t reach = 8;
    const auto sizes = [](const Link& link) {
        Sizes all;
        add_every_size(all, link.eager_limit - reach, link.eager_limit + reach);
        return all;
    };
    Stream::open(trial, {.sizes = sizes}).exchange();
    trial.evidence().expect_number("messages sent as large ones", reach, trial.worker().statistics().large_sent);
    trial.evidence().note(fmt::format("the eager limit is {} bytes", trial.outward().eager_limit));
}

void large_messages(Trial& trial) {
    Stream::open(trial, {.sizes = fixed({65'535, 65'536, 300'001, largest_payload})}).exchange();
}

void burst_of_messages(Trial& trial) {
    Sizes sizes(4000);
    for (std::size_t number = 0; number < sizes.size(); ++number) sizes[number] = 1 + number / 100;
    Stream::open(trial, {.sizes = fixed(sizes)}).exchange();
    trial.evidence().note(
        fmt::format("{} messages left in {} frames", sizes.size(), trial.worker().statistics().frames_sent));
}

void messages_in_order(Trial& trial) {
    const auto sizes = [](const Link& link) {
        Sizes all;
        for (int round = 0; round < 6; ++round) {
            all.insert(all.end(), {100'000, 8, link.eager_limit + 1, 0, link.eager_limit, 1});
        }
        return all;
    };
    Stream::open(trial, {.sizes = sizes}).exchange();
}

void gathered_messages(Trial& trial) {
    Stream& stream = Stream::open(trial, {.sizes = fixed({9, 300, 200'000})});
    for (std::size_t number = 0; number < stream.outgoing().size(); ++number) {
        // The parts lie apart, so that reading on from the first cannot pass.
        const weft::Bytes whole = trial.payloads().mine(number, stream.outgoing()[number]);
        const std::size_t half = whole.size() / 2;
        const std::span<std::byte> middle = trial.buffer(half - 1);
        std::ranges::copy(whole.subspan(1, middle.size()), middle.begin());
        const std::array<weft::Bytes, 3> parts{whole.first(1), middle, whole.subspan(half)};
        const weft::SendOptions options{.completion = trial.tracked()};
        trial.post("a message",
                   [&] { return trial.worker().try_send(trial.next(), Stream::message, weft::Parts(parts), options); });
    }
    stream.await_all();
}

void use_small_ring(weft::Options& options) {
    options.settings.receive_buffers = ring_buffers;
    options.settings.receive_buffer_size = ring_buffer_size;
}

/// The sizes vary, so that frames end at many offsets in a receive buffer.
Sizes sizes_that_turn_the_ring(const Link& link) {
    Sizes sizes;
    for (std::size_t total = 0; total < ring_turns * ring_buffers * ring_buffer_size; total += sizes.back()) {
        sizes.push_back(1 + (100 + sizes.size() * 2749) % link.eager_limit);
    }
    return sizes;
}

void buffer_turnover(Trial& trial) {
    Stream::open(trial, {.sizes = sizes_that_turn_the_ring}).exchange();
    if (trial.inward().is_local()) {
        trial.evidence().note("shared memory has no receive buffers");
        return;
    }
    constexpr std::size_t least = 2 * ring_buffers;
    const std::uint64_t cycled = trial.worker().statistics().buffers_cycled;
    trial.evidence().expect(cycled >= least,
                            fmt::format("receive buffers posted again: expected {} or more, got {}", least, cycled));
    trial.evidence().note(fmt::format("{} buffers were filled and posted again{}", cycled,
                                      trial.runtime().provider().multi_receive ? "" : ", without FI_MULTI_RECV"));
}

void leased_payload(Trial& trial) {
    auto& lease = trial.keep<std::optional<weft::Lease>>();
    const auto keep_first = [&lease](std::size_t number, const weft::Delivery& delivery, weft::Bytes /*payload*/) {
        if (number == 0) lease = delivery.lease();
    };
    Stream& stream = Stream::open(trial, {.sizes = sizes_that_turn_the_ring, .inspect = keep_first});
    stream.exchange();
    trial.evidence().expect(lease.has_value(), "the only lease was refused");
    if (!lease) return;
    trial.evidence().expect_bytes(trial.label("the lease on message", 0),
                                  trial.payloads().of(trial.previous(), 0, stream.incoming()[0]), lease->bytes());
}

void immediates_and_sources(Trial& trial) {
    Stream::open(trial, {.sizes = fixed({0, 8, 8, 8, 8, 300, 300, 100'000, 100'000, 1}), .immediates = true})
        .exchange();
    if (trial.inward().is_local()) return;
    trial.evidence().note(trial.runtime().provider().cq_data ? "frames name their source in CQ data"
                                                             : "without CQ data, frames hold their source");
}

void calls_and_replies(Trial& trial) {
    static constexpr weft::Call<weft::Bytes, std::uint64_t> ask{1};
    static constexpr std::array<std::size_t, 4> sizes{0, 8, 300, 100'000};
    auto& answered = trial.keep<std::size_t>();
    trial.worker().on(ask, [&trial, &answered](weft::Peer /*source*/, weft::Bytes argument) {
        const std::size_t number = answered++;
        trial.evidence().expect_bytes(trial.label("call", number),
                                      trial.payloads().of(trial.previous(), number, sizes[number % sizes.size()]),
                                      argument);
        return trial.payloads().my_value<std::uint64_t>(number);
    });

    for (std::size_t number = 0; number < sizes.size(); ++number) {
        const std::string what = fmt::format("reply {} from rank {}", number, trial.next().value());
        const weft::Bytes argument = trial.payloads().mine(number, sizes[number]);
        auto& reply = trial.keep<std::uint64_t>();
        weft::Request request;
        trial.post("a call", [&] {
            return trial.worker().try_call(trial.next(), ask, argument, {.result = &reply, .completion = request});
        });
        trial.await(what, request).throw_if_failed();
        trial.evidence().expect_number(what, trial.payloads().value_of<std::uint64_t>(trial.next(), number), reply);
    }
    trial.meet();
    trial.evidence().expect_number("calls answered", sizes.size(), answered);
}

}  // namespace

Checks message_checks() {
    return {
        {"message-empty", "messages with no payload", empty_messages},
        {"message-inject", "small messages and those at the inject limit, a frame for each", injected_messages,
         [](weft::Options& options) { options.settings.aggregate = false; }},
        {"message-eager", "every size within 8 bytes of the eager limit, on both sides", messages_at_eager_limit},
        {"message-large", "messages of 64 KiB to 4 MiB", large_messages},
        {"message-burst", "thousands of small messages, packed into frames", burst_of_messages},
        {"message-order", "small messages do not overtake large ones", messages_in_order},
        {"message-gather", "a payload in several parts arrives as one", gathered_messages},
        {"multi-receive", "the receive buffers are filled and posted again, several times over", buffer_turnover,
         use_small_ring},
        {"lease", "a leased payload stays intact while the buffers turn over", leased_payload, use_small_ring},
        {"cq-data", "each message has the right source and immediate", immediates_and_sources},
        {"calls", "calls with small and large arguments get their replies", calls_and_replies},
    };
}

}  // namespace tool::check
