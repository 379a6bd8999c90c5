// Collectives. A member checks only its own result, and only if its own call ended well: the root of a broadcast and
// the leaves of a reduction may end before the others begin, and even if those then fail or give up.

#include "torture/workload.hpp"

#include <numeric>

namespace torture {

// One collective of any kind, or a series of broadcasts and reductions in which a member can run far ahead.
void Workload::post_collectives(Random& common, bool is_series) {
    // Ranks outside the group must leave `common` in the same state as its members do.
    Random random(common());
    const Scope scope = random.one_in(3) ? job : team;
    if (scope == team && !team_) return;
    weft::Group& members = group(scope);
    const std::uint32_t count = members.size();
    // To give up one of the job's collectives would also fail `quiesce` and `close`.
    const bool may_give_up = scope == team && team_may_give_up_;

    Collective kind{};
    std::uint32_t root = 0;
    const std::uint64_t steadiness = random.one_in(2) ? 4 : 1000;
    const std::uint64_t length = is_series ? 65 + random.below(40) : 1;
    for (std::uint64_t number = 0; number < length; ++number) {
        if (number == 0 || random.one_in(steadiness)) {
            const Collective end = is_series ? Collective::allreduce : Collective::kinds;
            kind = static_cast<Collective>(random.below(static_cast<std::uint64_t>(end)));
            root = static_cast<std::uint32_t>(random.below(count));
        }
        const std::size_t size = is_series && !random.one_in(16) ? random.below(64) : some_size(random);
        Operation& operation = operations_->make(0, may_give_up && random_.one_in(length));
        operation.is_tried = false;
        if (may_give_up)
            operation.may_end_with = {weft::Code::timed_out, weft::Code::cancelled, weft::Code::peer_failed};
        post_collective(members, operation, kind, size, root, random());
    }
}

void Workload::post_collective(weft::Group& members, Operation& operation, Collective kind, std::size_t size,
                               std::uint32_t root, std::uint64_t key) {
    if (kind == Collective::reduce || kind == Collective::allreduce) {
        post_reduction(members, operation, size, kind == Collective::reduce ? std::optional(root) : std::nullopt, key);
        return;
    }
    if (kind == Collective::alltoall) {
        post_alltoall(members, operation, size, key);
        return;
    }
    // Every member ends with the same bytes, of which it may have given a part.
    const std::size_t each = size / members.size();
    if (kind == Collective::allgather) size = each * members.size();
    if (kind == Collective::barrier) size = 0;
    operation.memory.resize(size);
    std::span<std::byte> mine;
    if (kind == Collective::allgather) {
        mine = std::span(operation.memory).subspan(each * members.index(), each);
        std::ranges::copy(std::span<const std::byte>(test::pattern(size, key)).subspan(each * members.index(), each),
                          mine.begin());
    } else if (members.index() == root) {
        test::fill(operation.memory, key);
    }
    operation.then = [this, &operation, key](const weft::Status& status) {
        verdict_.require(status.failed() || test::matches(operation.memory, key), "a broadcast or allgather is wrong");
    };
    operations_->post(operation, [&](const weft::Completion& completion) {
        const weft::CollectiveOptions options{completion, operation.timeout};
        if (kind == Collective::broadcast) {
            members.broadcast(members.member(root), operation.memory, options);
        } else if (kind == Collective::allgather) {
            members.allgather(mine, operation.memory, options);
        } else {
            members.barrier(options);
        }
        return weft::Status();
    });
}

// With no root, it is an allreduce. Each member chooses whether its result replaces its values.
void Workload::post_reduction(weft::Group& members, Operation& operation, std::size_t size,
                              std::optional<std::uint32_t> root, std::uint64_t key) {
    const std::size_t count = size / sizeof(std::uint64_t);
    operation.memory.resize((random_.one_in(2) ? 1 : 2) * count * sizeof(std::uint64_t));
    const std::span words(reinterpret_cast<std::uint64_t*>(operation.memory.data()),
                          operation.memory.size() / sizeof(std::uint64_t));
    const std::span values = words.first(count);
    const std::span result = words.last(count);
    std::iota(values.begin(), values.end(), test::pattern_word(key, members.index()));
    if (!root || *root == members.index()) {
        std::uint64_t first = 0;
        for (std::uint32_t index = 0; index < members.size(); ++index) first += test::pattern_word(key, index);
        operation.then = [this, result, first, step = std::uint64_t{members.size()}](const weft::Status& status) {
            for (std::size_t at = 0; status.done() && at < result.size(); ++at)
                verdict_.require(result[at] == first + at * step, "a reduction is wrong");
        };
    }
    operations_->post(operation, [&](const weft::Completion& completion) {
        const weft::CollectiveOptions options{completion, operation.timeout};
        if (root) {
            members.reduce(members.member(*root), weft::Reduce::sum, values, result, options);
        } else {
            members.allreduce(weft::Reduce::sum, values, result, options);
        }
        return weft::Status();
    });
}

// Half of the pairs of members exchange a large buffer, and the others a small one.
void Workload::post_alltoall(weft::Group& members, Operation& operation, std::size_t size, std::uint64_t key) {
    const std::size_t count = members.size();
    const std::size_t own = members.index();
    const std::size_t large = size / (1 + count / 5);
    const auto key_of = [=](std::size_t from, std::size_t to) { return key + from * count + to; };
    const auto size_of = [&](std::size_t from, std::size_t to) {
        return Random(key_of(from, to)).one_in(2) ? large : large % 300;
    };
    std::size_t total = 0;
    for (std::size_t other = 0; other < count; ++other) total += size_of(own, other) + size_of(other, own);
    operation.memory.resize(total);

    std::vector<weft::Bytes> to;
    std::vector<std::span<std::byte>> from;
    std::span<std::byte> rest = operation.memory;
    for (std::size_t other = 0; other < count; ++other) {
        const std::span<std::byte> source = rest.first(size_of(own, other));
        test::fill(source, key_of(own, other));
        to.emplace_back(source);
        from.push_back(rest.subspan(source.size(), size_of(other, own)));
        rest = rest.subspan(source.size() + from.back().size());
    }
    operation.then = [this, from, key_of, own](const weft::Status& status) {
        for (std::size_t other = 0; status.done() && other < from.size(); ++other)
            verdict_.require(test::matches(from[other], key_of(other, own)), "an alltoall is wrong");
    };
    operations_->post(operation, [&](const weft::Completion& completion) {
        members.alltoall(to, from, {completion, operation.timeout});
        return weft::Status();
    });
}

}  // namespace torture
