// The collectives that only move data. Between hosts, one leader of each sends and receives for the others.

#include "base/extents.hpp"
#include "engine/coll/step_writer.hpp"
#include "engine/coll/team.hpp"

#include <array>

namespace weft::detail {
namespace {

using Memory = StepWriter::Memory;

// The members of a host share its memory bandwidth, and perhaps its cores, so spreading the sending gains less there.
constexpr std::size_t least_piece_on_host = 8192;

/// Memory that is cut into one piece for each place of a team. The last ones may be short or empty.
struct Pieces {
    [[nodiscard]] Memory run(std::size_t first, std::size_t count) const noexcept {
        return all.first(start_of(first + count)).subspan(start_of(first));
    }
    [[nodiscard]] std::size_t start_of(std::size_t place) const noexcept {
        return starts.empty() ? std::min(place * piece, all.size())
                              : starts[std::min(place * piece, starts.size() - 1)];
    }

    Memory all;
    std::size_t piece = 0;
    std::span<const std::size_t> starts =
        {};  // of blocks that differ in size, and their end; `piece` then counts blocks
};

/// Bruck's allgather: each round doubles the run of pieces that a member has, which starts at its own and wraps.
/// It uses this phase and the next. If `own` is given, the member's piece is sent from there, and copied meanwhile.
void bruck_allgather(StepWriter& writer, const Team& team, Pieces pieces, bool root_has_all, Bytes own = {}) {
    const auto runs = [&](std::uint32_t first, std::uint32_t count) {
        const std::uint32_t before_end = std::min(count, team.size - first);
        return std::array{pieces.run(first, before_end), pieces.run(0, count - before_end)};
    };
    for (std::uint32_t have = 1; have < team.size; have *= 2) {
        const std::uint32_t count = std::min(have, team.size - have);
        const std::uint32_t source = (team.place + have) % team.size;
        const std::uint32_t target = (team.place + team.size - have) % team.size;
        StepWriter part_writer = writer;
        for (std::uint32_t part = 0; part < 2; ++part, part_writer.next_phase()) {
            const Memory taken = root_has_all && team.place == 0 ? Memory() : runs(source, count)[part];
            const Memory given = root_has_all && target == 0 ? Memory() : runs(team.place, count)[part];
            if (!taken.empty()) part_writer.receive(team.member_at(source), taken);
            if (!given.empty()) part_writer.send(team.member_at(target), own.empty() ? given : own);
        }
        writer.copy_meanwhile(std::exchange(own, {}), pieces.run(team.place, 1));
    }
}

/// Down the tree, to the largest subtree first. `part_for(place, count)` is what a subtree needs.
template <class PartFor>
void send_down(StepWriter& writer, const Team& team, PartFor part_for) {
    if (team.place != 0) writer.receive(team.parent(), part_for(team.place, team.span()));
    for (std::uint32_t bit = team.span() / 2; bit != 0; bit /= 2) {
        if (team.place + bit >= team.size) continue;
        writer.wait();
        writer.send(team.member_at(team.place + bit), part_for(team.place + bit, bit));
    }
    writer.wait();
}

/// The root of a tree sends the data once for each level. With a scatter and then an allgather, no member sends it more
/// than twice. The writer is a copy, since two teams have no pair of members in common, and so can use the same phases.
void broadcast_in(StepWriter writer, const Team& team, Memory data, std::size_t least_piece) {
    constexpr std::size_t least_scattered = std::size_t{64} << 10U;
    if (team.size <= 4 || data.size() <= std::max(least_scattered, least_piece * team.size)) {
        send_down(writer, team, [&](std::uint32_t /*place*/, std::uint32_t /*count*/) { return data; });
        return;
    }
    const Pieces pieces{data, (data.size() + team.size - 1) / team.size};
    send_down(writer, team, [&](std::uint32_t place, std::uint32_t count) { return pieces.run(place, count); });
    writer.next_phase();
    bruck_allgather(writer, team, pieces, true);
}

void allgather_blocks(StepWriter& writer, Bytes mine, Pieces blocks, GroupLayout members) {
    if (members.per_host >= members.size) members.per_host = 1;
    const bool copies_later =
        members.per_host == 1 && members.size > 1 && !Extent::of(mine).overlaps(Extent::of(blocks.all));
    if (!copies_later) writer.copy(mine, blocks.run(members.own, 1));

    const Team host = Team::of_host(members, 0);
    const auto subtree = [&](std::uint32_t place, std::uint32_t span) {
        return blocks.run(host.member_at(place), std::min(span, host.size - place));
    };
    for (std::uint32_t bit = 1; host.has_child(bit); bit *= 2) {
        writer.receive(host.member_at(host.place + bit), subtree(host.place + bit, bit));
    }
    writer.wait();
    if (host.place != 0) writer.send(host.parent(), subtree(host.place, host.span()));
    writer.wait();

    writer.next_phase();
    if (host.place == 0)
        bruck_allgather(writer, Team::of_leaders(members, 0),
                        {blocks.all, blocks.piece * members.per_host, blocks.starts}, false,
                        copies_later ? mine : Bytes());
    broadcast_in(writer, host, blocks.all, least_piece_on_host);
}

/// Blocks that an alltoall would overwrite before it has sent them, as when it is in place, are copied aside.
std::vector<Bytes> stage_overlapping(StepWriter& writer, const CollectiveArgs& args) {
    if (!Extent::around(args.to).overlaps(Extent::around(args.from))) return {};
    const Extents written(args.from, Extent::of);
    std::vector<Bytes> to(args.to.begin(), args.to.end());
    std::size_t size = 0;
    for (const Bytes block : to) size += written.overlap(Extent::of(block)) ? block.size() : 0;
    Memory room = writer.scratch(size);
    for (Bytes& block : to) {
        if (room.empty() || !written.overlap(Extent::of(block))) continue;
        const Memory staged = room.first(block.size());
        writer.copy(std::exchange(block, staged), staged);
        room = room.subspan(staged.size());
    }
    return to;
}

}  // namespace

void write_broadcast(StepWriter& writer, const CollectiveArgs& args, GroupLayout members) {
    const Team host = Team::of_host(members, args.root);
    if (host.place == 0 && host.size != members.size)
        broadcast_in(writer, Team::of_leaders(members, args.root), args.output, 0);
    broadcast_in(writer, host, args.output, least_piece_on_host);
}

void write_allgather(StepWriter& writer, const CollectiveArgs& args, GroupLayout members) {
    const std::size_t block = args.input.size();
    if (block == 0) {
        write_allreduce(writer, {}, members);
        return;
    }
    allgather_blocks(writer, args.input, {args.output, block}, members);
}

void write_allgather_list(StepWriter& writer, const CollectiveArgs& args, GroupLayout members) {
    std::vector<std::size_t> starts{0};
    for (const Memory block : args.from) starts.push_back(starts.back() + block.size());
    // On a device, neighbours may be different allocations, which one copy cannot span.
    const bool is_contiguous =
        !args.is_on_device && Extent::are_ascending(args.from) && Extent::around(args.from).size == starts.back();
    const auto first = std::ranges::find_if_not(args.from, &Memory::empty);
    const Memory all = is_contiguous && first != args.from.end() ? Memory(first->data(), starts.back())
                                                                 : writer.scratch(starts.back());
    const Pieces blocks{all, 1, starts};
    allgather_blocks(writer, args.input, blocks, members);
    for (std::uint32_t member = 0; member < members.size; ++member)
        writer.copy(blocks.run(member, 1), args.from[member]);
}

// With a few members at a time. Empty blocks are sent too, so that a wrong size is an error and not a hang.
void write_alltoall(StepWriter& writer, const CollectiveArgs& args, GroupLayout members) {
    constexpr std::uint32_t at_once = 16;
    const std::vector<Bytes> staged = stage_overlapping(writer, args);
    const std::span<const Bytes> to = staged.empty() ? args.to : staged;
    const std::uint32_t own = members.own;
    const bool copies_own = to[own].size() == args.from[own].size();
    for (std::uint32_t distance = copies_own ? 1 : 0; distance < members.size; ++distance) {
        const std::uint32_t target = own + distance - (own + distance >= members.size ? members.size : 0);
        const std::uint32_t source = own - distance + (own < distance ? members.size : 0);
        writer.receive(source, args.from[source]);
        writer.send(target, to[target]);
        if (distance % at_once == 0) writer.wait();
    }
    if (copies_own) writer.copy_meanwhile(to[own], args.from[own]);
}

}  // namespace weft::detail
