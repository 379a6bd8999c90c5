#include "protocol/plan.hpp"

#include "base/text.hpp"
#include "wire/codec.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace weft::detail {
namespace {

using Memory = std::span<std::byte>;

// Each phase of a plan numbers its parcels from one of these.
constexpr std::uint32_t vote_labels = 0;
constexpr std::uint32_t data_labels = 64;
constexpr std::uint32_t gather_labels = 128;
constexpr std::uint32_t last_label = 63;

class Planner {
public:
    Planner(Plan& plan, const Assignment& assignment, std::uint32_t own, std::uint32_t members) noexcept
        : plan_(plan), assignment_(assignment), own_(own), members_(members), core_(std::bit_floor(members)) {}

    /// Returns where the vote's data lies: first this member's, and afterwards the result.
    Memory vote(std::size_t data_size) {
        const std::size_t size = sizeof(Ballot) + data_size;
        plan_.ballots.resize(2 * size);
        const Memory mine = Memory(plan_.ballots).first(size);
        const Memory theirs = Memory(plan_.ballots).last(size);
        wire::store(mine.data(), Ballot{Signature::of(assignment_), Signature::of(assignment_)});

        const auto take = [&](std::uint32_t member, std::uint32_t label, Step::Kind then) {
            add({Step::Kind::receive_ballot, member, label, {}, theirs});
            wait();
            add({then, member, label, theirs, mine});
        };
        // Members beyond the largest power of two hand their part to a partner first, and get the result last.
        if (own_ >= core_) {
            send(own_ - core_, vote_labels, mine);
            take(own_ - core_, vote_labels + last_label, Step::Kind::copy);
        } else {
            if (has_extra()) take(own_ + core_, vote_labels, Step::Kind::merge);
            for (std::uint32_t bit = 1, label = vote_labels + 1; bit < core_; bit *= 2, ++label) {
                send(own_ ^ bit, label, mine);
                take(own_ ^ bit, label, Step::Kind::merge);
            }
            if (has_extra()) send(own_ + core_, vote_labels + last_label, mine);
        }
        add({.kind = Step::Kind::verdict, .from = mine});
        return mine.subspan(sizeof(Ballot));
    }

    /// A broadcast or allgather is a bitwise or, with zeros where a member has nothing to give.
    void with_vote(std::size_t size) {
        const Memory data = vote(size);
        const Purpose purpose = assignment_.purpose;
        const Bytes input = assignment_.input;
        if (purpose != Purpose::broadcast || is_root()) {
            std::copy(input.begin(), input.end(),
                      data.subspan(purpose == Purpose::allgather ? own_ * input.size() : 0).begin());
        }
        if (purpose == Purpose::reduce ? is_root() : purpose != Purpose::broadcast || !is_root()) {
            copy(data, assignment_.output);
        }
    }

    /// Down a binomial tree, to the largest subtree first.
    void broadcast() {
        const std::uint32_t span = subtree();
        if (!is_root()) receive(from_root(place() - span), data_labels, assignment_.output);
        for (std::uint32_t bit = span / 2; bit != 0; bit /= 2) {
            if (place() + bit >= members_) continue;
            wait();
            send(from_root(place() + bit), data_labels, assignment_.input);
        }
    }

    /// Up the same tree.
    void reduce() {
        const std::size_t size = assignment_.input.size();
        const std::uint32_t span = subtree();
        Bytes result = assignment_.input;
        if (is_root() || (span > 1 && place() + 1 < members_)) {
            const Memory room = scratch(is_root() ? size : 2 * size);
            const Memory sum = is_root() ? assignment_.output : room.last(size);
            copy(assignment_.input, sum);
            for (std::uint32_t bit = 1; bit < span && place() + bit < members_; bit *= 2) {
                receive_and_combine(from_root(place() + bit), data_labels, room.first(size), sum);
            }
            result = sum;
        }
        if (!is_root()) send(from_root(place() - span), data_labels, result);
    }

    /// Halving scatters the reduction, and doubling gathers it again. Each element is computed by one member only.
    void allreduce() {
        const Memory all = assignment_.output;
        copy(assignment_.input, all);
        if (own_ >= core_) {
            send(own_ - core_, data_labels, all);
            wait();
            receive(own_ - core_, data_labels + last_label, all);
            return;
        }
        const std::size_t element = assignment_.reduction.number.size;
        const Memory room = scratch(has_extra() ? all.size() : all.size() / 2 + element);
        if (has_extra()) receive_and_combine(own_ + core_, data_labels, room, all);

        std::vector<std::array<Memory, 2>> halves;  // kept, and given away
        Memory kept = all;
        for (std::uint32_t bit = 1; bit < core_; bit *= 2) {
            const std::size_t middle = kept.size() / element / 2 * element;
            std::array half{kept.first(middle), kept.subspan(middle)};
            if ((own_ & bit) != 0) std::swap(half[0], half[1]);
            halves.push_back(half);
            kept = half[0];
            send(own_ ^ bit, data_labels + 1, half[1]);
            receive_and_combine(own_ ^ bit, data_labels + 1, room.first(kept.size()), kept);
        }
        for (std::uint32_t bit = core_ / 2; bit != 0; bit /= 2, halves.pop_back()) {
            send(own_ ^ bit, gather_labels, halves.back()[0]);
            receive(own_ ^ bit, gather_labels, halves.back()[1]);
            wait();
        }
        if (has_extra()) send(own_ + core_, data_labels + last_label, all);
    }

    /// Each round doubles the run of blocks that a member has, starting at its own and wrapping around.
    void allgather() {
        const std::size_t block = assignment_.input.size();
        const auto blocks = [&](std::uint32_t first, std::uint32_t count) {
            const std::uint32_t before_end = std::min(count, members_ - first);
            return std::array{assignment_.output.subspan(first * block, before_end * block),
                              assignment_.output.first((count - before_end) * block)};
        };
        copy(assignment_.input, blocks(own_, 1)[0]);
        for (std::uint32_t have = 1; have < members_; have *= 2) {
            const std::uint32_t count = std::min(have, members_ - have);
            const std::uint32_t source = (own_ + have) % members_;
            for (std::uint32_t part = 0; part < 2; ++part) {
                const Memory given = blocks(own_, count)[part];
                const Memory taken = blocks(source, count)[part];
                if (!given.empty()) send((own_ + members_ - have) % members_, data_labels + part, given);
                if (!taken.empty()) receive(source, data_labels + part, taken);
            }
            wait();
        }
    }

    /// With a few members at a time. Empty parcels go too, so that a size that is wrong is an error and not a hang.
    void alltoall() {
        constexpr std::uint32_t at_once = 16;
        for (std::uint32_t distance = 0; distance < members_; ++distance) {
            const std::uint32_t target = (own_ + distance) % members_;
            const std::uint32_t source = (own_ + members_ - distance) % members_;
            if (distance == 0 && assignment_.to[own_].size() == assignment_.from[own_].size()) {
                copy(assignment_.to[own_], assignment_.from[own_]);
                continue;
            }
            send(target, data_labels, assignment_.to[target]);
            receive(source, data_labels, assignment_.from[source]);
            if (distance % at_once == 0) wait();
        }
    }

    void wait() { add({Step::Kind::wait}); }

private:
    [[nodiscard]] bool is_root() const noexcept { return own_ == assignment_.root; }
    [[nodiscard]] bool has_extra() const noexcept { return own_ + core_ < members_; }

    // In a tree, members are numbered from the root.
    [[nodiscard]] std::uint32_t place() const noexcept { return (own_ + members_ - assignment_.root) % members_; }
    [[nodiscard]] std::uint32_t from_root(std::uint32_t place) const noexcept {
        return (place + assignment_.root) % members_;
    }
    [[nodiscard]] std::uint32_t subtree() const noexcept {
        return is_root() ? std::bit_ceil(members_) : 1U << static_cast<unsigned>(std::countr_zero(place()));
    }

    Memory scratch(std::size_t size) {
        plan_.scratch = std::make_unique_for_overwrite<std::byte[]>(size);  // NOLINT(modernize-avoid-c-arrays)
        return {plan_.scratch.get(), size};
    }

    void add(const Step& step) { plan_.steps.push_back(step); }
    void copy(Bytes from, Memory into) { add({.kind = Step::Kind::copy, .from = from, .into = into}); }
    void send(std::uint32_t member, std::uint32_t label, Bytes from) { add({Step::Kind::send, member, label, from}); }
    void receive(std::uint32_t member, std::uint32_t label, Memory into) {
        add({Step::Kind::receive, member, label, {}, into});
    }
    void receive_and_combine(std::uint32_t member, std::uint32_t label, Memory room, Memory sum) {
        receive(member, label, room);
        wait();
        add({Step::Kind::combine, member, label, room, sum});
    }

    Plan& plan_;
    const Assignment& assignment_;
    std::uint32_t own_;
    std::uint32_t members_;
    std::uint32_t core_;  // the largest power of two that is at most the number of members
};

}  // namespace

Plan::Plan(const Assignment& assignment, std::uint32_t own, std::uint32_t members, std::size_t inline_limit) {
    constexpr std::size_t steps_in_round = 4;
    steps.reserve(steps_in_round * (static_cast<std::size_t>(std::bit_width(members)) + 2));
    Planner planner(*this, assignment, own, members);
    const std::size_t size =
        assignment.purpose == Purpose::allgather ? assignment.output.size() : assignment.input.size();
    if (assignment.purpose != Purpose::alltoall && size <= inline_limit) {
        planner.with_vote(size);
        return;
    }
    planner.vote(0);
    switch (assignment.purpose) {
        case Purpose::broadcast: planner.broadcast(); break;
        case Purpose::reduce: planner.reduce(); break;
        case Purpose::allgather: planner.allgather(); break;
        case Purpose::alltoall: planner.alltoall(); break;
        default: planner.allreduce(); break;
    }
    planner.wait();
}

Signature Signature::of(const Assignment& assignment) noexcept {
    const Reduction& reduction = assignment.reduction;
    return {static_cast<std::uint8_t>(assignment.purpose),
            static_cast<std::uint8_t>(reduction.op),
            static_cast<std::uint8_t>(reduction.number.kind),
            reduction.number.size,
            assignment.root,
            assignment.input.size()};
}

std::string Signature::describe() const {
    const Reduction reduction{static_cast<Reduce>(op), {static_cast<Number::Kind>(number_kind), number_size}};
    switch (static_cast<Purpose>(purpose)) {
        case Purpose::barrier: return "barrier";
        case Purpose::broadcast: return concat("broadcast of ", size, " bytes from member ", root);
        case Purpose::reduce:
            return concat("reduce of ", size, " bytes to member ", root, " (", reduction.describe(), ')');
        case Purpose::allreduce: return concat("allreduce of ", size, " bytes (", reduction.describe(), ')');
        case Purpose::allgather: return concat("allgather of ", size, " bytes each, or split");
        case Purpose::alltoall: return "alltoall";
        case Purpose::quiesce: return "quiesce";
        case Purpose::close: return "close";
    }
    return "something unknown";
}

}  // namespace weft::detail
