// Gather and scatter. Small blocks of one size go through a binomial tree. Any others go directly, since forwarding
// them would cost more than the root's many sends or receives.

#include "base/extents.hpp"
#include "engine/coll/step_writer.hpp"
#include "engine/coll/team.hpp"

#include <algorithm>
#include <bit>

namespace weft::detail {
namespace {

using Memory = StepWriter::Memory;

constexpr std::uint32_t members_at_once = 32;

bool is_worth_a_tree(std::size_t block, GroupLayout members) noexcept {
    return members.size > 8 && block <= 4096;
}

/// The blocks of a member's subtree, in the order of their places.
struct Subtree {
    Subtree(StepWriter& writer, std::size_t size, GroupLayout members, std::uint32_t root)
        : team(Team::of_leaders({members.own, members.size}, root)),
          block(size),
          memory(writer.scratch(count(0, team.span()) * size)) {}

    [[nodiscard]] std::size_t count(std::uint32_t offset, std::uint32_t span) const noexcept {
        return std::min(span, team.size - team.place - offset);
    }
    [[nodiscard]] Memory of_child(std::uint32_t bit) const noexcept {
        return memory.subspan(bit * block, count(bit, bit) * block);
    }

    Team team;
    std::size_t block;
    Memory memory;
};

void gather_by_tree(StepWriter& writer, const CollectiveArgs& args, GroupLayout members) {
    const Subtree tree(writer, args.input.size(), members, args.root);
    writer.copy(args.input, tree.memory.first(tree.block));
    for (std::uint32_t bit = 1; tree.team.has_child(bit); bit *= 2)
        writer.receive(tree.team.member_at(tree.team.place + bit), tree.of_child(bit));
    writer.wait();
    if (members.own != args.root) {
        writer.send(tree.team.parent(), tree.memory);
        return;
    }
    const std::size_t before_root = args.root * tree.block;
    writer.copy(tree.memory.last(before_root), args.output.first(before_root));
    writer.copy(tree.memory.first(tree.memory.size() - before_root), args.output.subspan(before_root));
}

void scatter_by_tree(StepWriter& writer, const CollectiveArgs& args, GroupLayout members) {
    const Subtree tree(writer, args.output.size(), members, args.root);
    if (members.own == args.root) {
        const std::size_t before_root = args.root * tree.block;
        writer.copy(args.input.first(before_root), tree.memory.last(before_root));
        writer.copy(args.input.subspan(before_root), tree.memory.first(tree.memory.size() - before_root));
    } else {
        writer.receive(tree.team.parent(), tree.memory);
    }
    writer.wait();
    for (std::uint32_t bit = tree.team.span() / 2; bit != 0; bit /= 2) {
        if (tree.team.has_child(bit)) writer.send(tree.team.member_at(tree.team.place + bit), tree.of_child(bit));
    }
    writer.copy(tree.memory.first(tree.block), args.output);
}

void gather_at_root(StepWriter& writer, const CollectiveArgs& args, GroupLayout members, bool asks) {
    const std::size_t block = args.input.size();
    const auto room_of = [&](std::uint32_t member) {
        return args.from.empty() ? args.output.subspan(member * block, block) : args.from[member];
    };
    // The other members can go on sooner if the root's own block comes last.
    const bool overlaps =
        Extent::of(args.input).overlaps(args.from.empty() ? Extent::of(args.output) : Extent::around(args.from));
    if (overlaps) writer.copy(args.input, room_of(members.own));
    for (std::uint32_t member = 0; member < members.size; ++member) {
        if (member % members_at_once == 0) writer.wait();
        if (member == members.own) continue;
        writer.receive(member, room_of(member));
        if (asks) writer.send(member, {});
    }
    if (!overlaps) writer.copy(args.input, room_of(members.own));
}

}  // namespace

std::size_t write_gather(StepWriter& writer, const CollectiveArgs& args, GroupLayout members) {
    const std::size_t block = args.input.size();
    if (args.kind == CollectiveKind::gather && is_worth_a_tree(block, members)) {
        gather_by_tree(writer, args, members);
        return most_calls_ahead * static_cast<std::size_t>(std::bit_width(members.size));
    }
    // In a large group the members wait to be asked, or the blocks of all their next calls could pile up at the root.
    const bool asks = members.size > members_at_once;
    if (members.own != args.root) {
        if (asks) writer.receive(args.root, {});
        writer.wait();
        writer.send(args.root, args.input);
    } else {
        gather_at_root(writer, args, members, asks);
    }
    return asks ? members_at_once : most_calls_ahead * std::max(members.size - 1, 1U);
}

void write_scatter(StepWriter& writer, const CollectiveArgs& args, GroupLayout members) {
    const std::size_t block = args.output.size();
    if (args.kind == CollectiveKind::scatter && is_worth_a_tree(block, members)) {
        scatter_by_tree(writer, args, members);
    } else if (members.own != args.root) {
        writer.receive(args.root, args.output);
    } else {
        const auto data_of = [&](std::uint32_t member) {
            return args.to.empty() ? args.input.subspan(member * block, block) : args.to[member];
        };
        for (std::uint32_t member = 0; member < members.size; ++member) {
            if (member % members_at_once == 0) writer.wait();
            if (member != members.own) writer.send(member, data_of(member));
        }
        if (Extent::of(args.output).overlaps(args.to.empty() ? Extent::of(args.input) : Extent::around(args.to)))
            writer.wait();
        writer.copy_meanwhile(data_of(members.own), args.output);
    }
}

}  // namespace weft::detail
