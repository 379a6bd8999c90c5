#include "bench/collectives.hpp"

#include <fmt/core.h>

#include <atomic>
#include <span>
#include <stdexcept>

namespace tool::bench {
namespace {

/// Rank r gives r + 1 times this. It is odd, so the sum changes if any rank's share is lost or counted twice.
Allreduces::Value unit(std::uint64_t number, std::size_t index) noexcept {
    return static_cast<Allreduces::Value>((number * 0xbf58476d1ce4e5b9U + index * 0x9e3779b97f4a7c15U) >> 32U) | 1U;
}

/// Each that is pending has buffers of its own, verified or not.
std::size_t allreduce_depth(Shape shape) noexcept {
    shape.verify = true;
    return shape.depth();
}

}  // namespace

Barriers::Barriers(Bench& bench, const Shape& shape) : bench_(bench), shape_(shape), pipeline_(bench, shape.depth()) {
    if (!shape.verify) return;
    region_ = bench.worker().register_memory(weft::memory_of(begun_));
    others_ = bench.team().gather(region_.descriptor());
    others_.erase(others_.begin() + bench.rank());
}

void Barriers::run(std::uint64_t count) {
    const auto post = [&](std::size_t /*slot*/, weft::Request& request) {
        if (shape_.verify) ++std::atomic_ref(begun_);
        bench_.worker().barrier({.completion = request});
    };
    pipeline_.run(count, post, [&](std::size_t /*slot*/) { check(); });
}

void Barriers::check() {
    ++ended_;
    for (const weft::Descriptor& other : others_) {
        weft::Request fetched;
        std::uint64_t begun = 0;
        // The plain call would wait for the owner where nothing can interrupt it, were the owner to die.
        const auto post = [&] {
            return bench_.worker().try_atomic(other, 0, weft::Atomic<std::uint64_t>{weft::AtomicOp::add, 0},
                                              {.previous = &begun, .completion = fetched});
        };
        weft::Status posted = post();
        for (; posted.retry(); posted = post()) bench_.worker().progress();
        posted.throw_if_failed();
        await(bench_, fetched);
        if (begun >= ended_) continue;
        throw std::runtime_error(fmt::format("{} barriers have ended on rank {}, and rank {} has begun only {}", ended_,
                                             bench_.rank(), other.owner().rank().value(), begun));
    }
}

void Barriers::one_by_one(std::uint64_t barriers, Histogram* histogram) {
    repeat(barriers, histogram, [&] { run(1); });
}

void Barriers::stream(std::uint64_t barriers) {
    in_windows(barriers, shape_.window, [&](std::uint64_t length) { run(length); });
}

Allreduces::Allreduces(Bench& bench, const Shape& shape)
    : bench_(bench), shape_(shape), pipeline_(bench, allreduce_depth(shape)), slots_(pipeline_.depth()) {
    for (Buffers& slot : slots_) {
        slot.values.resize(shape.size / sizeof(Value));
        slot.result.resize(slot.values.size());
    }
}

void Allreduces::run(std::uint64_t count) {
    const auto post = [&](std::size_t slot, weft::Request& request) {
        auto& [values, result] = slots_[slot];
        if (shape_.verify) fill(values);
        bench_.worker().allreduce(weft::Reduce::sum, values, result, {.completion = request});
    };
    pipeline_.run(count, post, [&](std::size_t slot) {
        if (shape_.verify) check(slots_[slot].result);
    });
}

void Allreduces::fill(std::vector<Value>& values) {
    const Value share = bench_.rank() + 1;
    for (std::size_t index = 0; index < values.size(); ++index) values[index] = share * unit(filled_, index);
    ++filled_;
}

void Allreduces::check(const std::vector<Value>& result) {
    const std::uint64_t ranks = bench_.worker().size();
    const auto shares = static_cast<Value>(ranks * (ranks + 1) / 2);
    for (std::size_t index = 0; index < result.size(); ++index) {
        const Value expected = shares * unit(checked_, index);
        if (result[index] == expected) continue;
        throw std::runtime_error(fmt::format("element {} of allreduce {} is {:#x} on rank {}, instead of {:#x}", index,
                                             checked_, result[index], bench_.rank(), expected));
    }
    ++checked_;
}

void Allreduces::one_by_one(std::uint64_t sums, Histogram* histogram) {
    repeat(sums, histogram, [&] { run(1); });
}

void Allreduces::stream(std::uint64_t sums) {
    in_windows(sums, shape_.window, [&](std::uint64_t length) { run(length); });
}

}  // namespace tool::bench
