// The collectives that combine data. An allreduce pairs the members in the same way whatever its size and wherever
// they are, so the bits of its result depend only on the values.

#include "base/extents.hpp"
#include "engine/coll/step_writer.hpp"
#include "engine/coll/team.hpp"

#include <array>

namespace weft::detail {
namespace {

using Memory = StepWriter::Memory;

/// A member's partial result. It stays in the input until the first data is combined with it, which saves a copy.
class PartialResult {
public:
    /// `room` takes what is received once `output` is in use.
    PartialResult(StepWriter& writer, Bytes input, Memory output, Memory room)
        : output_(output), room_(room), now_(input) {
        if (Extent::of(input).overlaps(Extent::of(output))) finish(writer);
    }

    /// The same bytes of the partial result as `part` is of the output.
    [[nodiscard]] Bytes at(Memory part) const noexcept {
        return now_.subspan(static_cast<std::size_t>(part.data() - output_.data()), part.size());
    }

    /// Receives the member's share of `part`, sends it `given` if there is that, and combines.
    void exchange(StepWriter& writer, std::uint32_t member, Memory part, std::optional<Memory> given = {}) {
        const Memory theirs = now_.data() != output_.data() ? part : room_.first(part.size());
        writer.receive(member, theirs);
        if (given) writer.send(member, at(*given));
        writer.combine(member, theirs, at(part), part);
        now_ = output_;
    }

    void finish(StepWriter& writer) { writer.copy(std::exchange(now_, output_), output_); }

private:
    Memory output_;
    Memory room_;
    Bytes now_;
};

/// The algorithms need a power of two. So the first members of any other number form pairs, and the first of each pair
/// stands for both. The members that are left have the `core` numbers from 0 on.
struct Core {
    explicit Core(GroupLayout members) noexcept
        : size(std::bit_floor(members.size)),
          pairs(members.size - size),
          own(number_of(members.own)),
          is_paired(members.own < 2 * pairs),
          is_left_out(is_paired && members.own % 2 != 0) {}

    [[nodiscard]] std::uint32_t number_of(std::uint32_t member) const noexcept {
        return member < 2 * pairs ? member / 2 : member - pairs;
    }
    [[nodiscard]] std::uint32_t member_at(std::uint32_t number) const noexcept {
        return number < pairs ? 2 * number : number + pairs;
    }

    /// The largest power of two such that each block of so many numbers is on one host. 1 if they all are.
    [[nodiscard]] std::uint32_t block_on_host(GroupLayout members) const noexcept {
        if (members.per_host >= members.size || (pairs != 0 && members.per_host % 2 != 0)) return 1;
        const std::uint32_t boundaries = pairs != 0 ? members.per_host / 2 | pairs : members.per_host;
        return 1U << static_cast<unsigned>(std::countr_zero(boundaries));
    }

    std::uint32_t size;
    std::uint32_t pairs;
    std::uint32_t own;
    bool is_paired;
    bool is_left_out;
};

/// Recursive doubling sends all of the data in each round. Halving and doubling sends it twice in all, but takes twice
/// the rounds.
bool is_worth_halving(std::size_t size, std::size_t core) noexcept {
    constexpr std::size_t bytes_like_a_round = 8192;
    constexpr std::size_t most_whole = std::size_t{128} << 10U;
    if (size <= bytes_like_a_round || core == 1) return false;
    const auto rounds = static_cast<std::size_t>(std::countr_zero(core));
    return size > most_whole || size * (rounds * core - 2 * (core - 1)) > bytes_like_a_round * rounds * core;
}

/// Up a tree within each block of the core, by recursive doubling among the blocks' leaders, and down again.
void recursive_doubling(StepWriter& writer, const Core& core, std::uint32_t block, PartialResult& sum, Memory all) {
    std::uint32_t bit = 1;
    for (; bit < block && (core.own & bit) == 0; bit *= 2) sum.exchange(writer, core.member_at(core.own + bit), all);
    if (bit < block) {
        writer.send(core.member_at(core.own - bit), sum.at(all));
        writer.wait();
        writer.receive(core.member_at(core.own - bit), all);
        writer.wait();
    } else {
        for (std::uint32_t far = block; far < core.size; far *= 2)
            sum.exchange(writer, core.member_at(core.own ^ far), all, all);
        sum.finish(writer);
    }
    for (bit /= 2; bit != 0; bit /= 2) writer.send(core.member_at(core.own + bit), all);
}

/// Rabenseifner's algorithm: a reduce-scatter by halving, then an allgather by doubling, or a gather to the number
/// `root`. The rounds with the most data are those between neighbours, which usually share a host.
void halving_and_doubling(StepWriter writer, const Core& core, std::optional<std::uint32_t> root, PartialResult& sum,
                          Memory all, std::size_t element) {
    std::vector<std::array<Memory, 2>> halves;  // kept, and given away
    Memory kept = all;
    for (std::uint32_t bit = 1; bit < core.size; bit *= 2) {
        const std::size_t middle = kept.size() / element / 2 * element;
        std::array half{kept.first(middle), kept.subspan(middle)};
        if ((core.own & bit) != 0) std::swap(half[0], half[1]);
        halves.push_back(half);
        kept = half[0];
        sum.exchange(writer, core.member_at(core.own ^ bit), kept, half[1]);
    }
    writer.next_phase();
    for (std::uint32_t bit = core.size / 2; bit != 0; bit /= 2, halves.pop_back()) {
        const bool is_nearer_root = root && ((core.own ^ *root) & bit) == 0;
        if (!root || is_nearer_root) writer.receive(core.member_at(core.own ^ bit), halves.back()[1]);
        if (!is_nearer_root) writer.send(core.member_at(core.own ^ bit), halves.back()[0]);
        writer.wait();
        if (root && !is_nearer_root) return;
    }
}

/// Every member gets the result, or only `root`. The others then have no output.
void reduce_in_core(StepWriter& writer, const CollectiveArgs& args, GroupLayout members,
                    std::optional<std::uint32_t> root) {
    const Core core(members);
    const std::size_t size = args.input.size();
    const bool gets_result = !root || root == members.own;
    if (core.is_left_out) {
        writer.send(members.own - 1, args.input);
        writer.wait();
        if (gets_result) writer.receive(members.own - 1, args.output);
        return;
    }

    const std::size_t element = args.reduction.number.size;
    const bool halves = root || is_worth_halving(size, core.size);
    const bool is_in_place = gets_result && Extent::of(args.input).overlaps(Extent::of(args.output));
    const bool needs_room = is_in_place || members.size > 2;
    const std::size_t most_received = halves && !core.is_paired ? (size / element / 2 + 1) * element : size;
    const std::size_t room = needs_room ? most_received : 0;
    const Memory scratch = writer.scratch(room + (gets_result ? 0 : size));
    const Memory all = gets_result ? args.output : scratch.last(size);

    PartialResult sum(writer, args.input, all, scratch.first(room));
    if (core.is_paired) sum.exchange(writer, members.own + 1, all);
    if (halves) {
        halving_and_doubling(writer, core, root ? std::optional(core.number_of(*root)) : std::nullopt, sum, all,
                             element);
    } else {
        recursive_doubling(writer, core, core.block_on_host(members), sum, all);
    }
    if (core.is_paired && (!root || root == members.own + 1)) writer.send(members.own + 1, all);
}

}  // namespace

void write_allreduce(StepWriter& writer, const CollectiveArgs& args, GroupLayout members) {
    reduce_in_core(writer, args, members, std::nullopt);
}

// Recursive halving, in which each number of the core keeps the half that has its members' blocks.
void write_reduce_scatter(StepWriter& writer, const CollectiveArgs& args, GroupLayout members) {
    const Core core(members);
    const std::size_t block = args.output.size();
    if (core.is_left_out) {
        writer.send(members.own - 1, args.input);
        writer.wait();
        writer.receive(members.own - 1, args.output);
        return;
    }
    const bool ends_in_output = !core.is_paired && !Extent::of(args.input).overlaps(Extent::of(args.output));
    const Memory scratch = writer.scratch(members.size <= 2 && ends_in_output ? 0 : 2 * args.input.size());
    std::array rooms{scratch.first(scratch.size() / 2), scratch.last(scratch.size() / 2)};
    Bytes now = args.input;
    const auto combine = [&](std::uint32_t member, Bytes own, std::optional<Bytes> given, bool is_last) {
        std::swap(rooms[0], rooms[1]);
        const Memory into = is_last && ends_in_output ? args.output : rooms[0].first(own.size());
        writer.receive(member, into);
        if (given) writer.send(member, *given);
        writer.combine(member, into, own, into);
        now = into;
    };
    if (core.is_paired) combine(members.own + 1, now, std::nullopt, false);
    for (std::uint32_t bit = core.size / 2; bit != 0; bit /= 2) {
        const std::uint32_t first = core.own & ~(2 * bit - 1);
        const std::size_t middle = (core.member_at(first + bit) - core.member_at(first)) * block;
        std::array halves{now.first(middle), now.subspan(middle)};
        if ((core.own & bit) != 0) std::swap(halves[0], halves[1]);
        combine(core.member_at(core.own ^ bit), halves[0], halves[1], bit == 1);
    }
    if (core.is_paired) writer.send(members.own + 1, now.last(block));
    writer.copy(now.first(block), args.output);
}

// In each round a member doubles the run of members that its result covers. An exclusive scan first shifts the values
// up by one member.
void write_scan(StepWriter& writer, const CollectiveArgs& args, GroupLayout members) {
    const std::uint32_t first = args.kind == CollectiveKind::exclusive_scan ? 1 : 0;
    const bool overlaps = Extent::of(args.input).overlaps(Extent::of(args.output));
    const Memory room = writer.scratch(overlaps || members.own > 1 ? args.input.size() : 0);
    Bytes now = args.input;
    if (first == 1) {
        const Memory shifted = overlaps ? room : args.output;
        if (members.own != 0) writer.receive(members.own - 1, shifted);
        if (members.own + 1 != members.size) writer.send(members.own + 1, now);
        if (members.own == 0) return;
        now = shifted;
        writer.wait();
        writer.next_phase();
    }
    if (overlaps) writer.copy(std::exchange(now, args.output), args.output);
    for (std::uint32_t distance = 1; distance < members.size; distance *= 2) {
        const bool receives = members.own >= first + distance;
        const Memory theirs = now.data() == args.output.data() ? room : args.output;
        if (receives) writer.receive(members.own - distance, theirs);
        if (members.own + distance < members.size) writer.send(members.own + distance, now);
        if (receives) writer.combine(members.own - distance, theirs, std::exchange(now, args.output), args.output);
    }
    writer.copy_meanwhile(now, args.output);  // only where nothing has been received
}

// Up a tree within each host, and then up one of their leaders.
void write_reduce(StepWriter& writer, const CollectiveArgs& args, GroupLayout members) {
    constexpr std::size_t most_by_tree = std::size_t{64} << 10U;
    const std::size_t size = args.input.size();
    if (size > most_by_tree && members.size >= 8) {
        reduce_in_core(writer, args, members, args.root);
        return;
    }

    const bool is_root = members.own == args.root;
    const Team host = Team::of_host(members, args.root);
    if (host.place % 2 != 0) {
        writer.send(host.parent(), args.input);
        return;
    }
    const Memory scratch = writer.scratch(is_root ? size : 2 * size);
    const Memory all = is_root ? args.output : scratch.last(size);
    PartialResult sum(writer, args.input, all, scratch.first(size));
    const auto reduce_in = [&](const Team& team) {
        for (std::uint32_t bit = 1; team.has_child(bit); bit *= 2) {
            sum.exchange(writer, team.member_at(team.place + bit), all);
        }
        if (team.place != 0) writer.send(team.parent(), sum.at(all));
    };
    reduce_in(host);
    if (host.place == 0) reduce_in(Team::of_leaders(members, args.root));
    if (is_root) sum.finish(writer);
}

}  // namespace weft::detail
