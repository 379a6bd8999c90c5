#pragma once

#include "support/steps.hpp"

#include <algorithm>
#include <deque>
#include <vector>

// Collective calls on patterns, with their results checked.
namespace test {

using Sizes = std::vector<std::size_t>;
using Words = std::vector<std::uint64_t>;

// Both sides of the limits of a small step, a segment's entry, a frame and a segment, and then a rendezvous.
inline Sizes collective_sizes(const Member& me) {
    const std::size_t limit = me.runtime.provider().frame_limit - 80;
    return {0, 8, 192, 200, 232, 240, 4096, limit, limit + 8, 49'152, 49'160, 140'000};
}

inline Words words_of(std::uint32_t index, std::size_t bytes) {
    Words words(bytes / 8);
    fill(std::as_writable_bytes(std::span(words)), index);
    return words;
}

inline void check_broadcast(weft::Group& group, std::uint32_t root, std::size_t size) {
    Memory data = pattern(size, group.index());
    group.broadcast(group.member(root), data);
    EXPECT(matches(data, root));
}

inline void check_reductions(weft::Group& group, std::uint32_t root, std::size_t size) {
    Words expected(size / 8);
    for (std::uint32_t index = 0; index < group.size(); ++index) {
        for (std::size_t i = 0; i < expected.size(); ++i) expected[i] += pattern_word(index, 8 * i);
    }
    Words mine = words_of(group.index(), size);
    Words result(mine.size());
    group.reduce(group.member(root), weft::Reduce::sum, mine, result);
    EXPECT(result == (group.index() == root ? expected : Words(mine.size())));
    group.allreduce(weft::Reduce::sum, mine, result);
    EXPECT(result == expected && mine == words_of(group.index(), size));

    group.reduce(group.member(root), weft::Reduce::sum, mine,
                 group.index() == root ? std::span(mine) : std::span(mine).first(0));
    EXPECT(mine == (group.index() == root ? expected : words_of(group.index(), size)));
    mine = words_of(group.index(), size);
    group.allreduce(weft::Reduce::sum, mine, mine);
    EXPECT(mine == expected);
}

inline void check_allgather(weft::Group& group, std::size_t each, bool in_place) {
    Memory all(each * group.size());
    Memory apart(each);
    const auto part = [&](std::uint32_t index) { return std::span(all).subspan(index * each, each); };
    const std::span<std::byte> mine = in_place ? part(group.index()) : std::span(apart);
    fill(mine, group.index());
    group.allgather(mine, all);
    for (std::uint32_t index = 0; index < group.size(); ++index) EXPECT(matches(part(index), index));
}

/// Member i's block has `size + i * step` bytes. With no step, it tries the forms without lists too.
inline void check_gather_and_scatter(weft::Group& group, std::uint32_t root, std::size_t size, std::size_t step) {
    const auto size_of = [&](std::size_t index) { return size + index * step; };
    const bool is_root = group.index() == root;
    // With a step the blocks lie apart, and in reverse order.
    Memory all(group.size() * size_of(group.size()));
    std::vector<std::span<std::byte>> blocks;
    blocks.reserve(group.size());
    for (std::size_t index = 0; index < group.size(); ++index) {
        blocks.push_back(std::span(all).subspan((step != 0 ? group.size() - 1 - index : index) * size_of(group.size()),
                                                size_of(index)));
    }
    const auto check_blocks = [&](bool has_them) {
        for (std::size_t index = 0; has_them && index < group.size(); ++index) EXPECT(matches(blocks[index], index));
    };
    const Memory mine = pattern(size_of(group.index()), group.index());
    for (const bool with_lists : {true, false}) {
        if (!with_lists && step != 0) break;
        std::ranges::fill(all, std::byte());
        with_lists ? group.gather(group.member(root), mine, blocks) : group.gather(group.member(root), mine, all);
        check_blocks(is_root);
        Memory back(mine.size());
        const std::vector<weft::Bytes> to(blocks.begin(), blocks.end());
        with_lists ? group.scatter(group.member(root), to, back) : group.scatter(group.member(root), all, back);
        EXPECT(back == mine);
    }
    std::ranges::fill(all, std::byte());
    group.allgather(mine, blocks);
    check_blocks(true);
}

/// The root's own data lies where the block of the next member does.
inline void check_overlapping_gather_and_scatter(weft::Group& group, std::uint32_t root, std::size_t size) {
    Memory all(group.size() * size);
    const auto block = [&](std::size_t index) { return std::span(all).subspan(index * size, size); };
    const std::span<std::byte> mine = block((group.index() + 1) % group.size());
    std::ranges::copy(pattern(size, group.index()), mine.begin());
    group.gather(group.member(root), mine, all);
    for (std::size_t index = 0; group.index() == root && index < group.size(); ++index)
        EXPECT(matches(block(index), index));
    if (group.index() != root) std::ranges::fill(mine, std::byte());
    group.scatter(group.member(root), all, mine);
    EXPECT(matches(mine, group.index()));
}

inline void check_scans_and_reduce_scatter(weft::Group& group, std::size_t size, bool in_place) {
    const auto sum_of = [](std::uint32_t members, std::size_t first, std::size_t count) {
        Words sum(count);
        for (std::uint32_t index = 0; index < members; ++index) {
            for (std::size_t i = 0; i < count; ++i) sum[i] += pattern_word(index, 8 * (first + i));
        }
        return sum;
    };
    const std::uint32_t own = group.index();
    for (const bool is_exclusive : {false, true}) {
        Words mine = words_of(own, size);
        Words apart = mine;
        Words& result = in_place ? mine : apart;
        is_exclusive ? group.exclusive_scan(weft::Reduce::sum, mine, result)
                     : group.scan(weft::Reduce::sum, mine, result);
        EXPECT(result == sum_of(is_exclusive && own != 0 ? own : own + 1, 0, size / 8));
    }
    const std::size_t count = size / 8 / group.size() + 1;
    Words mine = words_of(own, 8 * count * group.size());
    Words apart(count);
    const std::span result = std::span(in_place ? mine : apart).first(count);
    group.reduce_scatter(weft::Reduce::sum, mine, result);
    EXPECT(std::ranges::equal(result, sum_of(group.size(), own * count, count)));
}

/// The buffers of an all-to-all in which the size for each pair of members is one of `sizes`.
struct Exchange {
    Exchange(const weft::Group& group, const Sizes& sizes) : index(group.index()) {
        const auto size_of = [&](std::size_t source, std::size_t to) {
            return sizes[(3 * source + to) % sizes.size()];
        };
        for (std::uint32_t other = 0; other < group.size(); ++other) {
            to.emplace_back(memory.emplace_back(pattern(size_of(index, other), 100 * index + other)));
            from.emplace_back(memory.emplace_back(size_of(other, index)));
        }
    }

    void check() const {
        for (std::size_t other = 0; other < from.size(); ++other) EXPECT(matches(from[other], 100 * other + index));
    }

    std::size_t index;
    std::deque<Memory> memory;
    std::vector<weft::Bytes> to;
    std::vector<std::span<std::byte>> from;
};

inline void check_every_collective(Member& me, weft::Group& group) {
    std::uint32_t turn = 0;
    for (const std::size_t size : collective_sizes(me)) {
        const std::uint32_t root = turn++ % group.size();
        check_broadcast(group, root, size + (size == 8 ? 3 : 0));
        check_reductions(group, root, size);
        check_allgather(group, size / group.size(), turn % 2 == 0);
        check_allgather(group, size / group.size() + 1, turn % 2 != 0);
    }
    for (const Sizes& sizes : {Sizes{0}, Sizes{0, 3, 8}, Sizes{8, 8, 8, 8, 8, 8, 300}, Sizes{256}, Sizes{4096},
                               Sizes{100, 8000, 20'000}, Sizes{0, 1, 255, 256, 257, 5000, 70'001}}) {
        const Exchange exchange(group, sizes);
        group.alltoall(exchange.to, exchange.from);
        exchange.check();
    }
}

}  // namespace test
