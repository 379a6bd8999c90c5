#include "bench/tagged.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace tool::bench {
namespace {

constexpr weft::Tag data{1};
constexpr weft::Tag window_done{2};

}  // namespace

TaggedMessages::TaggedMessages(Bench& bench, const Shape& shape)
    : bench_(bench),
      shape_(shape),
      other_(bench.peer(bench.rank() == 0 ? 1 : 0)),
      large_(shape.size > bench.worker().eager_limit(other_)),
      pipeline_(bench, shape.depth()),
      pattern_(shape.size, shape.verify),
      landing_(shape.size, shape.verify, shape.depth()),
      envelopes_(shape.depth()) {}

// A small send has ended when it returns, and leaves its request done.
void TaggedMessages::send(weft::Request& request) {
    const weft::Bytes payload = pattern_.payload(bench_.rank(), sent_++);
    if (large_) {
        bench_.worker().send(other_, data, payload, {.completion = request});
    } else {
        bench_.worker().send(other_, data, payload);
    }
}

void TaggedMessages::post_receive(std::size_t slot, weft::Request& request) {
    bench_.worker().post_receive({.source = other_, .tag = data}, landing_[slot],
                                 {.envelope = &envelopes_[slot], .completion = request});
}

void TaggedMessages::check(std::size_t slot) {
    if (!shape_.verify) return;
    const weft::Envelope envelope = std::exchange(envelopes_[slot], {});
    if (envelope.source != other_ || envelope.tag != data) {
        throw std::runtime_error(fmt::format("tagged message {} from rank {} came with source {} and tag {}", checked_,
                                             bench_.rank_of(other_), envelope.source.rank().value(),
                                             envelope.tag.value));
    }
    pattern_.check("tagged message", bench_.rank_of(other_), checked_++,
                   landing_[slot].first(std::min(envelope.size, shape_.size)));
    landing_.spoil(slot);
}

// Each rank posts its receive just after its send, while the other is at work.
void TaggedMessages::one_by_one(std::uint64_t round_trips, Histogram* histogram) {
    const std::uint32_t rank = bench_.rank();
    if (rank > 1) return;
    weft::Request sending;
    weft::Request receiving;
    repeat(round_trips, histogram, [&] {
        if (rank == 0) send(sending);
        post_receive(0, receiving);
        if (large_) await(bench_, sending);
        await(bench_, receiving);
        check(0);
        if (rank == 1) send(sending);
    });
    await(bench_, sending);
}

void TaggedMessages::stream(std::uint64_t messages) {
    if (bench_.rank() == 0) send_windows(messages);
    if (bench_.rank() == 1) receive_windows(messages);
}

// A reply comes before each window, once its receives are posted, and one more comes after the last.
void TaggedMessages::send_windows(std::uint64_t messages) {
    weft::Request replied;
    const auto await_reply = [&] {
        bench_.worker().post_receive({.source = other_, .tag = window_done}, {}, {.completion = replied});
        await(bench_, replied);
    };
    in_windows(messages, shape_.window, [&](std::uint64_t length) {
        await_reply();
        pipeline_.run(length, [&](std::size_t /*slot*/, weft::Request& request) { send(request); });
    });
    await_reply();
}

void TaggedMessages::receive_windows(std::uint64_t messages) {
    in_windows(messages, shape_.window, [&](std::uint64_t length) {
        const std::uint64_t ahead = std::min<std::uint64_t>(length, pipeline_.depth());
        std::uint64_t posted = 0;
        const auto post = [&](std::size_t slot, weft::Request& request) {
            post_receive(slot, request);
            if (++posted == ahead) bench_.worker().send(other_, window_done, {});
        };
        pipeline_.run(length, post, [&](std::size_t slot) { check(slot); });
    });
    bench_.worker().send(other_, window_done, {});
}

}  // namespace tool::bench
