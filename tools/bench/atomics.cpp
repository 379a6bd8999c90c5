#include "bench/atomics.hpp"

#include <fmt/core.h>

#include <span>
#include <stdexcept>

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

}  // namespace

template <class Word>
Atomics<Word>::Atomics(Bench& bench, const Shape& shape)
    : bench_(bench), shape_(shape), table_(std::size_t{1} << log2_words), target_(bench, weft::memory_of(table_)) {}

template <class Word>
void Atomics<Word>::one_by_one(std::uint64_t adds, Histogram* histogram) {
    target_.run([&] {
        repeat(adds, histogram, [&] {
            const Add<Word> add(state_);
            Word previous = ~table_[add.word];
            bench_.worker().atomic(target_.descriptor(), add.offset(), add.change,
                                   {.previous = &previous, .completion = request_});
            await(bench_, request_);
            if (!shape_.verify) return;
            check_word(add.word, previous, table_[add.word]);
            table_[add.word] += add.change.operand;
        });
    });
}

template <class Word>
void Atomics<Word>::stream(std::uint64_t adds) {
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

// Atomics are applied in the order posted, so the end of the last is the end of all.
template <class Word>
void Atomics<Word>::add_window(std::uint64_t length) {
    weft::Worker& worker = bench_.worker();
    const weft::Descriptor& target = target_.descriptor();
    std::uint64_t state = state_;
    for (; length > 1; --length) {
        const Add<Word> add(state);
        worker.atomic(target, add.offset(), add.change);
    }
    const Add<Word> last(state);
    worker.atomic(target, last.offset(), last.change, {.completion = request_});
    state_ = state;
    await(bench_, request_);
}

template <class Word>
void Atomics<Word>::check_table() {
    std::vector<Word> found(table_.size());
    bench_.worker().get(target_.descriptor(), 0, weft::memory_of(found), {.completion = request_});
    await(bench_, request_);
    for (std::size_t word = 0; word < found.size(); ++word) check_word(word, found[word], table_[word]);
}

template class Atomics<std::uint32_t>;
template class Atomics<std::uint64_t>;

}  // namespace tool::bench
