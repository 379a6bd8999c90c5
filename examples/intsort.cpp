// Integer Sort, after the NAS Parallel Benchmarks. Each rank holds a share of the keys and owns a range of their
// values. In each iteration it puts every key into the memory of its owner, which ranks the keys by counting them.
//
//     weft-run -n 3 intsort --class A

#include "program.hpp"

#include <weft/runtime.hpp>

#include <array>
#include <charconv>
#include <chrono>
#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

namespace {

using Key = std::uint32_t;
using Probes = std::array<std::uint64_t, 5>;

constexpr unsigned iterations = 10;
constexpr std::uint64_t default_seed = 314159265;
constexpr std::uint64_t multiplier = 1220703125;
constexpr unsigned generator_bits = 46;
constexpr std::uint64_t generator_mask = (std::uint64_t{1} << generator_bits) - 1;

struct Problem {
    unsigned log2_keys = 0;
    unsigned log2_max = 0;
    Probes probe_indices{};
    Probes first_ranks{};  // as published, for iteration 1 with the default seed
    std::uint64_t seed = default_seed;
};

constexpr Problem class_s{16, 11, {48427, 17148, 23627, 62548, 4431}, {1, 19, 347, 64916, 65462}};
constexpr Problem class_a{23, 19, {2112377, 662041, 5336171, 3642833, 4250760}, {104, 17523, 123928, 8288932, 8388264}};

/// The numbers below 2^log2_size, dealt out to the ranks in blocks.
struct Blocks {
    unsigned log2_size = 0;
    std::uint64_t ranks = 1;

    std::uint64_t owner(std::uint64_t number) const { return number * ranks >> log2_size; }
    std::uint64_t first(std::uint64_t rank) const { return ((rank << log2_size) + ranks - 1) / ranks; }
};

std::vector<Key> generate(const Problem& problem, std::uint64_t first, std::uint64_t end) {
    std::uint64_t x = problem.seed;
    for (std::uint64_t skip = 4 * first, power = multiplier; skip != 0; skip >>= 1U, power *= power) {
        if ((skip & 1U) != 0) x *= power;
    }
    std::vector<Key> keys(end - first);
    for (Key& key : keys) {
        std::uint64_t sum = 0;
        for (int draw = 0; draw < 4; ++draw) sum += (x *= multiplier) & generator_mask;
        key = static_cast<Key>(sum >> (generator_bits + 2 - problem.log2_max));
    }
    return keys;
}

/// One rank's part. All but `set` are collective.
class Sorter {
public:
    Sorter(weft::Worker& worker, const Problem& problem)
        : worker_(worker),
          me_(worker.index()),
          indices_{problem.log2_keys, worker.size()},
          values_{problem.log2_max, worker.size()},
          keys_(generate(problem, indices_.first(me_), indices_.first(me_ + 1))),
          outbox_(keys_.size()) {}

    void set(std::uint64_t index, Key key) {
        if (indices_.owner(index) == me_) keys_[index - indices_.first(me_)] = key;
    }

    void rank_keys() {
        const std::span<const Key> mine = exchange();
        const std::uint64_t least = values_.first(me_);
        smaller_.assign(values_.first(me_ + 1) - least + 1, 0);
        for (const Key key : mine) ++smaller_[key - least + 1];
        smaller_[0] = keys_below_;
        std::partial_sum(smaller_.begin(), smaller_.end(), smaller_.begin());
    }

    /// How many keys are smaller than the one at each index. One rank knows that key, and another its rank.
    Probes ranks_at(Probes probes) {
        for (std::uint64_t& at : probes) at = indices_.owner(at) == me_ ? keys_[at - indices_.first(me_)] : 0;
        worker_.allreduce(weft::Reduce::sum, probes, probes);
        for (std::uint64_t& key : probes) key = values_.owner(key) == me_ ? smaller_[key - values_.first(me_)] : 0;
        worker_.allreduce(weft::Reduce::sum, probes, probes);
        return probes;
    }

    /// A value fills the sorted places from a up to b, whose weights 2i + 1 add up to b^2 - a^2.
    std::uint64_t checksum() {
        std::uint64_t sum = 0;
        for (std::size_t at = 0; at + 1 < smaller_.size(); ++at) {
            sum += (values_.first(me_) + at) * (smaller_[at + 1] * smaller_[at + 1] - smaller_[at] * smaller_[at]);
        }
        return worker_.sum(sum);
    }

private:
    /// Sends each key to the owner of its value, and returns those that came here.
    std::span<const Key> exchange() {
        const std::size_t ranks = worker_.size();
        std::vector<std::uint64_t> counts(ranks);
        for (const Key key : keys_) ++counts[values_.owner(key)];
        std::vector<std::uint64_t> ends(ranks);
        std::exclusive_scan(counts.begin(), counts.end(), ends.begin(), std::uint64_t{0});
        for (const Key key : keys_) outbox_[ends[values_.owner(key)]++] = key;

        // An inbox holds its senders' keys in the order of their ranks. No rank gets past this call before all have
        // begun it, so none overwrites keys that are still being ranked.
        std::vector<std::uint64_t> all_counts(ranks * ranks);
        worker_.allgather(weft::bytes_of(counts), weft::memory_of(all_counts));
        std::vector<std::uint64_t> offsets(ranks);
        std::vector<std::uint64_t> totals(ranks);
        for (std::size_t from = 0; from < ranks; ++from) {
            if (from == me_) offsets = totals;
            for (std::size_t to = 0; to < ranks; ++to) totals[to] += all_counts[from * ranks + to];
        }
        keys_below_ = std::accumulate(totals.data(), totals.data() + me_, std::uint64_t{0});
        if (inbox_.empty()) open_inbox(totals[me_]);

        weft::Counter visible;
        for (std::size_t step = 1; step <= ranks; ++step) {
            const std::size_t to = (me_ + step) % ranks;  // so that the ranks do not all begin with the same one
            const auto bucket = std::span(outbox_).subspan(ends[to] - counts[to], counts[to]);
            worker_.put(inboxes_[to], offsets[to] * sizeof(Key), weft::bytes_of(bucket),
                        {.remote_completion = visible});
        }
        worker_.wait(visible, ranks);
        worker_.barrier();
        return std::span(inbox_).first(totals[me_]);
    }

    void open_inbox(std::size_t keys) {
        inbox_.resize(keys + std::size_t{2} * iterations);  // each iteration changes two keys, which may come here
        region_ = worker_.register_memory(weft::memory_of(inbox_), {.rights = weft::Rights::write});
        inboxes_ = worker_.allgather(region_.descriptor());
    }

    weft::Worker& worker_;
    std::uint64_t me_;
    Blocks indices_;
    Blocks values_;
    std::vector<Key> keys_;
    std::vector<Key> outbox_;  // the same keys, in the order of their owners
    std::vector<Key> inbox_;
    weft::Region region_;  // after its memory, so that it closes first
    std::vector<weft::Descriptor> inboxes_;
    std::uint64_t keys_below_ = 0;        // that the lower ranks own
    std::vector<std::uint64_t> smaller_;  // for each of this rank's values and one more, how many keys are smaller
};

bool run(const Problem& problem) {
    weft::Runtime runtime;
    Sorter sorter(runtime.worker(), problem);
    const Key max = Key{1} << problem.log2_max;
    Probes expected = problem.first_ranks;
    std::size_t verified = 0;

    runtime.worker().barrier();
    const auto start = std::chrono::steady_clock::now();
    for (Key t = 1; t <= iterations; ++t) {
        sorter.set(t, t);
        sorter.set(t + iterations, max - t);
        sorter.rank_keys();
        const Probes ranks = sorter.ranks_at(problem.probe_indices);
        for (std::size_t probe = 0; probe < ranks.size(); ++probe) {
            if (ranks[probe] == expected[probe]) ++verified;
            expected[probe] = probe < 3 ? expected[probe] + 1 : expected[probe] - 1;
        }
    }
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const std::uint64_t checksum = sorter.checksum();
    runtime.close();

    if (runtime.rank() != weft::Rank(0)) return true;
    const std::uint64_t keys = std::uint64_t{1} << problem.log2_keys;
    if (problem.seed == default_seed) std::printf("verified=%zu ", verified);
    std::printf("checksum=%016" PRIx64 " keys=%" PRIu64 " ranks=%u provider=%s seconds=%.3f keys_per_s=%.0f\n",
                checksum, keys, runtime.size(), runtime.worker().provider_to(weft::Rank(runtime.size() - 1)).c_str(),
                elapsed.count(), static_cast<double>(keys * iterations) / elapsed.count());
    return problem.seed != default_seed || verified == iterations * expected.size();
}

Problem parse(const std::vector<std::string_view>& arguments) {
    Problem problem = class_s;
    std::uint64_t seed = default_seed;
    for (std::size_t next = 0; next < arguments.size(); next += 2) {
        const std::string_view text = next + 1 < arguments.size() ? arguments[next + 1] : "";
        if (arguments[next] == "--class") {
            if (text != "S" && text != "A") throw std::invalid_argument("the class must be S or A");
            problem = text == "S" ? class_s : class_a;
        } else if (arguments[next] == "--seed") {
            const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
            if (error != std::errc() || end != text.data() + text.size()) {
                throw std::invalid_argument("X must be a whole number from 0 to 2^64 - 1");
            }
        } else {
            throw std::invalid_argument("there is an unknown argument");
        }
    }
    problem.seed = seed;
    return problem;
}

}  // namespace

int main(int argc, char** argv) {
    return example::run("intsort", "[--class S|A] [--seed X]", [&] {
        const Problem problem = parse({argv + 1, argv + argc});
        if (!run(problem)) throw std::runtime_error("some probes do not have the published ranks");
    });
}
