#pragma once

#include "support/atomic_model.hpp"

#include <weft/tagged.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <random>
#include <utility>
#include <vector>

// A random round of operations among several ranks, with the outcome that each must have. Every rank draws the same
// one. Operations that are not ordered touch different memory, so the outcome does not depend on timing.
namespace test {

enum class Kind : std::uint8_t {
    message,
    buffers,
    call,
    tagged,
    put,
    notified_put,
    get,
    atomic,
    shared_add,  // to a word that all ranks add to
    stale_get,   // from the region of the round before
    poke,        // makes a handler at the target post some of its operations
    receive,
    claim,    // as `receive`, but claimed first if the message is there
    discard,  // the same, and dropped
    repost,   // as `receive`, but cancelled and posted again if there is time
    barrier,
    broadcast,
    allreduce,
    allgather,
    alltoall,
};

struct Operation {
    std::uint32_t number = 0;  // its place in the plan, and the key of its bytes
    Kind kind = Kind::message;
    std::uint32_t source = 0;  // who posts it; a collective's root
    std::uint32_t target = 0;
    bool in_subgroup = false;
    bool from_handler = false;
    std::size_t size = 0;
    std::size_t offset = 0;  // in the target's region
    weft::Tag tag;
    weft::Match match;
    weft::Atomic<std::uint64_t> change;
    /// For an atomic, the value before it. For a receive, the number of its message.
    std::uint64_t expected = 0;

    [[nodiscard]] bool is_collective() const { return kind >= Kind::barrier; }

    /// Operations with the same stream and target are posted in the order of the plan.
    [[nodiscard]] std::uint32_t stream() const { return 4 * source + (in_subgroup ? 2 : 0) + (from_handler ? 1 : 0); }
};

/// A region has a word for each stream and a shared one, then bytes that never change, then a slot for each put.
class Plan {
public:
    static constexpr std::size_t shared_word = 31;
    static constexpr std::size_t constant_start = 256;
    static constexpr std::size_t constant_size = 128 * 1024UL;

    /// The subgroup is every rank but 0.
    Plan(std::uint64_t seed, std::uint32_t ranks, std::size_t eager_limit, std::size_t count)
        : words(ranks),
          region_sizes(ranks, constant_start + constant_size),
          random_(seed),
          ranks_(ranks),
          thresholds_{256, 4096, eager_limit - 8, eager_limit, 64 * 1024UL} {
        while (operations.size() < count) operations.push_back(draw());
        add_receives();
    }

    std::vector<Operation> operations;
    std::vector<std::array<std::uint64_t, shared_word + 1>> words;  // of each rank's region, at the end
    std::vector<std::size_t> region_sizes;

private:
    std::uint64_t below(std::uint64_t limit) { return random_() % limit; }

    std::size_t draw_size() {
        if (below(3) != 0) return below(200);
        return below(10) == 0 ? below(100'000) : thresholds_[below(thresholds_.size())] - 8 + below(17);
    }

    Operation draw() {
        Operation op;
        op.number = static_cast<std::uint32_t>(operations.size());
        op.kind = static_cast<Kind>(below(25) == 0 ? static_cast<std::uint64_t>(Kind::barrier) + below(5)
                                                   : below(static_cast<std::uint64_t>(Kind::poke) + 1));
        if (!op.is_collective() && below(6) == 0) op.kind = Kind::tagged;
        op.in_subgroup = below(3) == 0;
        op.from_handler = op.kind < Kind::poke && below(3) == 0;
        const std::uint32_t first = op.in_subgroup ? 1 : 0;
        op.source = first + static_cast<std::uint32_t>(below(ranks_ - first));
        op.target = first + static_cast<std::uint32_t>(below(ranks_ - first));
        op.size = draw_size();
        op.tag = {std::uint64_t{op.stream()} << 56U | below(4)};

        if (op.kind == Kind::put || op.kind == Kind::notified_put) {
            op.offset = std::exchange(region_sizes[op.target], region_sizes[op.target] + op.size + below(3));
        } else if (op.kind == Kind::get) {
            op.offset = constant_start + below(constant_size - op.size);
        } else if (op.kind == Kind::atomic || op.kind == Kind::shared_add) {
            const bool shared = op.kind == Kind::shared_add;
            const std::size_t index = shared ? shared_word : op.stream();
            std::uint64_t& word = words[op.target][index];
            op.offset = index * sizeof(word);
            op.change = {static_cast<weft::AtomicOp>(shared ? 0 : below(8)), random_(), word + below(2)};
            op.expected = std::exchange(word, after_atomic(word, op.change));
        }
        return op;
    }

    // Each receive aims at one message that is left, and takes the earliest that it matches. It makes no difference
    // which of the two comes first. A tag names its stream, so a receive from any source has no race either.
    void add_receives() {
        std::map<std::pair<std::uint32_t, std::uint32_t>, std::vector<Operation>> streams;
        for (const Operation& op : operations) {
            if (op.kind == Kind::tagged) streams[{op.target, op.stream()}].push_back(op);
        }
        while (!streams.empty()) {
            const auto stream = std::next(streams.begin(), static_cast<std::ptrdiff_t>(below(streams.size())));
            std::vector<Operation>& left = stream->second;
            weft::Match match{.tag = left[below(left.size())].tag, .ignore = below(2) == 0 ? 0 : below(4)};
            if (below(2) == 0) match.source = weft::Rank(left[0].source);
            const auto taken = std::find_if(left.begin(), left.end(), [&](const Operation& message) {
                return ((message.tag.value ^ match.tag.value) & ~match.ignore) == 0;
            });

            Operation op;
            op.number = static_cast<std::uint32_t>(operations.size());
            op.kind = static_cast<Kind>(static_cast<std::uint64_t>(Kind::receive) + below(4));
            op.source = op.target = taken->target;
            op.in_subgroup = taken->in_subgroup;
            op.size = below(8) == 0 ? taken->size / 2 : taken->size + below(9);
            op.match = match;
            op.expected = taken->number;
            operations.push_back(op);
            left.erase(taken);
            if (left.empty()) streams.erase(stream);
        }
    }

    std::mt19937_64 random_;
    std::uint32_t ranks_;
    std::array<std::size_t, 5> thresholds_;
};

}  // namespace test
