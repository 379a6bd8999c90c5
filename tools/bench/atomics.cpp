#include "bench/pipeline.hpp"
#include "bench/target.hpp"

#include <fmt/core.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <stdexcept>
#include <vector>

namespace tool::bench {
namespace {

constexpr unsigned log2_words = 11;

template <class Word>
struct Add {
    /// The next of a sequence whose top bits are spread evenly.
    explicit Add(std::uint64_t& state) noexcept
        : word((state += 0x9e3779b97f4a7c15U) >> (64 - log2_words)),
          change{weft::AtomicOp::add, static_cast<Word>(state)} {}

    [[nodiscard]] std::size_t offset() const noexcept { return word * sizeof(Word); }

    std::size_t word;
    weft::Atomic<Word> change;
};

void check_word(std::size_t word, std::uint64_t found, std::uint64_t expected) {
    if (found == expected) return;
    throw std::runtime_error(fmt::format("word {} of the table holds {:#x} instead of {:#x}", word, found, expected));
}

/// Rank 0 adds to a table on rank 1 that fits in the L1 cache. The operands use all 32 or 64 bits of a `Word`, and
/// consecutive adds go to different words.
template <class Word>
class Atomics {
public:
    static constexpr int legs = 1;

    Atomics(WeftBackend& backend, const Shape& shape)
        : backend_(backend),
          shape_(shape),
          table_(std::size_t{1} << log2_words),
          target_(backend, weft::memory_of(table_)) {}

    /// Runs fetching adds.
    void one_by_one(std::uint64_t adds, Histogram* histogram) {
        target_.run([&] {
            repeat(adds, histogram, [&] {
                const Add<Word> add(state_);
                Word previous = ~table_[add.word];
                backend_.worker().atomic(target_.descriptor(), add.offset(), add.change,
                                         {.previous = &previous, .completion = request_});
                await(backend_, request_);
                if (!shape_.verify) return;
                check_word(add.word, previous, table_[add.word]);
                table_[add.word] += add.change.operand;
            });
        });
    }

    /// Runs adds that do not fetch. Only the last of each window has a completion.
    void stream(std::uint64_t adds) {
        target_.run([&] {
            std::uint64_t replay = state_;
            in_windows(adds, shape_.window, [&](std::uint64_t length) { add_window(length); });
            if (!shape_.verify) return;
            for (std::uint64_t left = adds; left != 0; --left) {
                const Add<Word> add(replay);
                table_[add.word] += add.change.operand;
            }
            check_table();
        });
    }

private:
    // Atomics are applied in the order of posting, so all have completed when the last one has.
    void add_window(std::uint64_t length) {
        weft::Worker& worker = backend_.worker();
        const weft::Descriptor& target = target_.descriptor();
        std::uint64_t state = state_;
        for (; length > 1; --length) {
            const Add<Word> add(state);
            worker.atomic(target, add.offset(), add.change);
        }
        const Add<Word> last(state);
        worker.atomic(target, last.offset(), last.change, {.completion = request_});
        state_ = state;
        await(backend_, request_);
    }

    void check_table() {
        std::vector<Word> found(table_.size());
        backend_.worker().get(target_.descriptor(), 0, weft::memory_of(found), {.completion = request_});
        await(backend_, request_);
        for (std::size_t word = 0; word < found.size(); ++word) check_word(word, found[word], table_[word]);
    }

    WeftBackend& backend_;
    Shape shape_;
    std::vector<Word> table_;  // at the initiator, what the target's should hold
    Target target_;
    std::uint64_t state_ = 0;
    weft::Request request_;
};

Workload make_atomics(Backend& backend, const Shape& shape) {
    if (shape.size == sizeof(std::uint32_t)) return on_weft<Atomics<std::uint32_t>>(backend, shape);
    return on_weft<Atomics<std::uint64_t>>(backend, shape);
}

}  // namespace

std::vector<Test> atomic_tests() {
    const Sizes words{.takes = [](std::size_t size) { return size == 4 || size == 8; }, .rule = "4 or 8 bytes"};
    return {{"atomic", "the time of a fetch-and-add, and the rate of plain adds", make_atomics, no_window, words}};
}

}  // namespace tool::bench
