// Collectives of all ranks. A window of them is posted at once, and then waited for.

#include "bench/pipeline.hpp"

#include <weft/region.hpp>

#include <fmt/core.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

namespace tool::bench {
namespace {

using Value = std::uint32_t;

/// Rank r contributes r + 1 times this value. It is odd, so the sum changes if a contribution is lost or counted twice.
Value unit(std::uint64_t number, std::size_t index) noexcept {
    return static_cast<Value>((number * 0xbf58476d1ce4e5b9U + index * 0x9e3779b97f4a7c15U) >> 32U) | 1U;
}

/// Each pending allreduce needs its own buffers, even without verification.
std::size_t allreduce_depth(Shape shape) noexcept {
    shape.verify = true;
    return shape.depth();
}

/// A barrier carries no data, so verifying one means checking, once it has completed, that every other rank has entered
/// it.
class Barriers {
public:
    static constexpr int legs = 1;

    Barriers(WeftBackend& backend, const Shape& shape)
        : backend_(backend), shape_(shape), pipeline_(backend, shape.depth()) {
        if (!shape.verify) return;
        region_ = backend.worker().register_memory(weft::memory_of(begun_));
        others_ = backend.team().gather(region_.descriptor());
        others_.erase(others_.begin() + backend.rank());
    }

    void one_by_one(std::uint64_t barriers, Histogram* histogram) {
        repeat(barriers, histogram, [&] { run(1); });
    }

    void stream(std::uint64_t barriers) {
        in_windows(barriers, shape_.window, [&](std::uint64_t length) { run(length); });
    }

private:
    void run(std::uint64_t count) {
        const auto post = [&](std::size_t /*slot*/, weft::Request& request) {
            if (shape_.verify) ++std::atomic_ref(begun_);
            backend_.worker().barrier({.completion = request});
        };
        pipeline_.run(count, post, [&](std::size_t /*slot*/) { check(); });
    }

    void check() {
        ++ended_;
        for (const weft::Descriptor& other : others_) {
            weft::Request fetched;
            std::uint64_t begun = 0;
            // The blocking call could not be interrupted if the owner died, so use the `try_` form.
            const auto post = [&] {
                return backend_.worker().try_atomic(other, 0, weft::Atomic<std::uint64_t>{weft::AtomicOp::add, 0},
                                                    {.previous = &begun, .completion = fetched});
            };
            weft::Status posted = post();
            for (; posted.retry(); posted = post()) backend_.worker().progress();
            posted.throw_if_failed();
            await(backend_, fetched);
            if (begun >= ended_) continue;
            throw std::runtime_error(fmt::format("{} barriers have ended on rank {}, and rank {} has begun only {}",
                                                 ended_, backend_.rank(), other.owner().rank().value(), begun));
        }
    }

    WeftBackend& backend_;
    Shape shape_;
    Pipeline pipeline_;
    std::uint64_t begun_ = 0;  // the others read it with atomics
    std::uint64_t ended_ = 0;
    weft::Region region_;
    std::vector<weft::Descriptor> others_;
};

class Allreduces {
public:
    static constexpr int legs = 1;

    Allreduces(WeftBackend& backend, const Shape& shape)
        : backend_(backend), shape_(shape), pipeline_(backend, allreduce_depth(shape)), slots_(pipeline_.depth()) {
        for (Buffers& slot : slots_) {
            slot.values.resize(shape.size / sizeof(Value));
            slot.result.resize(slot.values.size());
        }
    }

    void one_by_one(std::uint64_t sums, Histogram* histogram) {
        repeat(sums, histogram, [&] { run(1); });
    }

    void stream(std::uint64_t sums) {
        in_windows(sums, shape_.window, [&](std::uint64_t length) { run(length); });
    }

private:
    struct Buffers {
        std::vector<Value> values;
        std::vector<Value> result;
    };

    void run(std::uint64_t count) {
        const auto post = [&](std::size_t slot, weft::Request& request) {
            auto& [values, result] = slots_[slot];
            if (shape_.verify) fill(values);
            backend_.worker().allreduce(weft::Reduce::sum, values, result, {.completion = request});
        };
        pipeline_.run(count, post, [&](std::size_t slot) {
            if (shape_.verify) check(slots_[slot].result);
        });
    }

    void fill(std::vector<Value>& values) {
        const Value share = backend_.rank() + 1;
        for (std::size_t index = 0; index < values.size(); ++index) values[index] = share * unit(filled_, index);
        ++filled_;
    }

    void check(const std::vector<Value>& result) {
        const std::uint64_t ranks = backend_.worker().size();
        const auto shares = static_cast<Value>(ranks * (ranks + 1) / 2);
        for (std::size_t index = 0; index < result.size(); ++index) {
            const Value expected = shares * unit(checked_, index);
            if (result[index] == expected) continue;
            throw std::runtime_error(fmt::format("element {} of allreduce {} is {:#x} on rank {}, instead of {:#x}",
                                                 index, checked_, result[index], backend_.rank(), expected));
        }
        ++checked_;
    }

    WeftBackend& backend_;
    Shape shape_;
    Pipeline pipeline_;
    std::vector<Buffers> slots_;
    std::uint64_t filled_ = 0;
    std::uint64_t checked_ = 0;
};

}  // namespace

std::vector<Test> collective_tests() {
    constexpr auto kind = Test::Kind::collective;
    const Sizes arrays{.takes = [](std::size_t size) { return size % sizeof(Value) == 0; },
                       .rule = "a multiple of 4 bytes"};
    return {{"barrier", "the time and rate of barriers of all ranks", on_weft<Barriers>, 1, {0, nullptr}, kind},
            {"allreduce", "the time and rate of sums over all ranks", on_weft<Allreduces>, 1, arrays, kind}};
}

}  // namespace tool::bench
