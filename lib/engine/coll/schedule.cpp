#include "engine/coll/schedule.hpp"

#include "base/extents.hpp"
#include "base/text.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace weft::detail {
namespace {

using Memory = std::span<std::byte>;

// Up to this size an allreduce takes the fewest rounds. Above it, it moves the fewest bytes.
constexpr std::size_t small_allreduce = 4096;

// The labels of the phases in which one member may send to another.
enum Label : std::uint32_t { fold_in, exchange, fold_out, data, wrapped_data, gather };

}  // namespace

class Schedule::Builder {
public:
    Builder(Schedule& schedule, const CollectiveArgs& args, std::uint32_t own, std::uint32_t members) noexcept
        : schedule_(schedule), args_(args), own_(own), members_(members), core_(std::bit_floor(members)) {}

    /// Recursive doubling, with `sum` as each member's input and result. With no data it is a barrier.
    void recursive_doubling(Memory sum) {
        const Memory room = sum.empty() ? sum : schedule_.scratch(sum.size());
        if (!fold_extras_in(room, sum)) return;
        for (std::uint32_t bit = 1; bit < core_; bit *= 2) {
            send(own_ ^ bit, exchange, sum);
            receive_and_combine(own_ ^ bit, exchange, room, sum);
        }
        if (has_extra()) send(own_ + core_, fold_out, sum);
    }

    /// Down a binomial tree, to the largest subtree first.
    void broadcast() {
        const std::uint32_t span = subtree();
        if (!is_root()) receive(from_root(place() - span), data, args_.output);
        for (std::uint32_t bit = span / 2; bit != 0; bit /= 2) {
            if (place() + bit >= members_) continue;
            wait();
            send(from_root(place() + bit), data, args_.input);
        }
    }

    /// Up the same tree.
    void reduce() {
        const std::size_t size = args_.input.size();
        const std::uint32_t span = subtree();
        Bytes result = args_.input;
        if (is_root() || (span > 1 && place() + 1 < members_)) {
            const Memory room = schedule_.scratch(is_root() ? size : 2 * size);
            const Memory sum = is_root() ? args_.output : room.last(size);
            copy(args_.input, sum);
            for (std::uint32_t bit = 1; bit < span && place() + bit < members_; bit *= 2) {
                receive_and_combine(from_root(place() + bit), data, room.first(size), sum);
            }
            result = sum;
        }
        if (!is_root()) send(from_root(place() - span), data, result);
    }

    void allreduce() {
        copy(args_.input, args_.output);
        args_.output.size() <= small_allreduce ? recursive_doubling(args_.output) : halving_and_doubling(args_.output);
    }

    /// Bruck's algorithm: each round doubles the run of blocks that a member has, which starts at its own and wraps.
    void allgather() {
        const std::size_t block = args_.input.size();
        if (block == 0) {
            recursive_doubling({});
            return;
        }
        const auto blocks = [&](std::uint32_t first, std::uint32_t count) {
            const std::uint32_t before_end = std::min(count, members_ - first);
            return std::array{args_.output.subspan(first * block, before_end * block),
                              args_.output.first((count - before_end) * block)};
        };
        copy(args_.input, blocks(own_, 1)[0]);
        for (std::uint32_t have = 1; have < members_; have *= 2) {
            const std::uint32_t count = std::min(have, members_ - have);
            const std::uint32_t source = (own_ + have) % members_;
            for (std::uint32_t part = 0; part < 2; ++part) {
                const Memory given = blocks(own_, count)[part];
                const Memory taken = blocks(source, count)[part];
                if (!given.empty()) send((own_ + members_ - have) % members_, data + part, given);
                if (!taken.empty()) receive(source, data + part, taken);
            }
            wait();
        }
    }

    /// With a few members at a time. Empty blocks are sent too, so that a wrong size is an error and not a hang.
    void alltoall() {
        constexpr std::uint32_t at_once = 16;
        const std::vector<Bytes> to = stage_overlapping();
        for (std::uint32_t distance = 0; distance < members_; ++distance) {
            const std::uint32_t target = (own_ + distance) % members_;
            const std::uint32_t source = (own_ + members_ - distance) % members_;
            if (distance == 0 && to[own_].size() == args_.from[own_].size()) {
                copy(to[own_], args_.from[own_]);
                continue;
            }
            send(target, data, to[target]);
            receive(source, data, args_.from[source]);
            if (distance % at_once == 0) wait();
        }
    }

    void wait() { add({Step::Kind::wait}); }

private:
    /// The blocks of an alltoall to send. Those that it would overwrite, as when it is in place, are copied aside
    /// first.
    std::vector<Bytes> stage_overlapping() {
        const Extents written(args_.from, Extent::of);
        std::vector<Bytes> to = args_.to;
        std::size_t size = 0;
        for (const Bytes block : to) size += written.overlap(Extent::of(block)) ? block.size() : 0;
        Memory room = size != 0 ? schedule_.scratch(size) : Memory();
        for (Bytes& block : to) {
            if (room.empty() || !written.overlap(Extent::of(block))) continue;
            const Memory staged = room.first(block.size());
            copy(std::exchange(block, staged), staged);
            room = room.subspan(staged.size());
        }
        return to;
    }

    /// Rabenseifner's algorithm: a reduce-scatter by halving, then an allgather by doubling. Each element is computed
    /// by one member only, so all get the same bits.
    void halving_and_doubling(Memory all) {
        const std::size_t element = args_.reduction.number.size;
        const std::size_t room_size = has_extra() ? all.size() : all.size() / 2 + element;
        const Memory room = own_ < core_ ? schedule_.scratch(room_size) : Memory();
        if (!fold_extras_in(room, all)) return;

        std::vector<std::array<Memory, 2>> halves;  // kept, and given away
        Memory kept = all;
        for (std::uint32_t bit = 1; bit < core_; bit *= 2) {
            const std::size_t middle = kept.size() / element / 2 * element;
            std::array half{kept.first(middle), kept.subspan(middle)};
            if ((own_ & bit) != 0) std::swap(half[0], half[1]);
            halves.push_back(half);
            kept = half[0];
            send(own_ ^ bit, exchange, half[1]);
            receive_and_combine(own_ ^ bit, exchange, room.first(kept.size()), kept);
        }
        for (std::uint32_t bit = core_ / 2; bit != 0; bit /= 2, halves.pop_back()) {
            send(own_ ^ bit, gather, halves.back()[0]);
            receive(own_ ^ bit, gather, halves.back()[1]);
            wait();
        }
        if (has_extra()) send(own_ + core_, fold_out, all);
    }

    /// The members beyond the largest power of two give their part to a partner first, and get the result from it last.
    /// False for such a member, whose steps are then complete.
    bool fold_extras_in(Memory room, Memory sum) {
        if (own_ >= core_) {
            send(own_ - core_, fold_in, sum);
            wait();
            receive(own_ - core_, fold_out, sum);
        } else if (has_extra()) {
            receive_and_combine(own_ + core_, fold_in, room, sum);
        }
        return own_ < core_;
    }

    [[nodiscard]] bool is_root() const noexcept { return own_ == args_.root; }
    [[nodiscard]] bool has_extra() const noexcept { return own_ + core_ < members_; }

    // In a tree, the members are numbered from the root.
    [[nodiscard]] std::uint32_t place() const noexcept { return (own_ + members_ - args_.root) % members_; }
    [[nodiscard]] std::uint32_t from_root(std::uint32_t place) const noexcept {
        return (place + args_.root) % members_;
    }
    [[nodiscard]] std::uint32_t subtree() const noexcept {
        return is_root() ? std::bit_ceil(members_) : 1U << static_cast<unsigned>(std::countr_zero(place()));
    }

    void add(const Step& step) { schedule_.steps.push_back(step); }
    void copy(Bytes from, Memory into) { add({.kind = Step::Kind::copy, .from = from, .into = into}); }
    void send(std::uint32_t member, std::uint32_t label, Bytes from) { add({Step::Kind::send, member, label, from}); }
    void receive(std::uint32_t member, std::uint32_t label, Memory into) {
        add({Step::Kind::receive, member, label, {}, into});
    }
    void receive_and_combine(std::uint32_t member, std::uint32_t label, Memory room, Memory sum) {
        receive(member, label, room);
        wait();
        if (!sum.empty()) add({Step::Kind::combine, member, label, room, sum});
    }

    Schedule& schedule_;
    const CollectiveArgs& args_;
    std::uint32_t own_;
    std::uint32_t members_;
    std::uint32_t core_;  // the largest power of two that is at most the number of members
};

void Schedule::build(const CollectiveArgs& args, std::uint32_t own, std::uint32_t members, std::uint64_t call) {
    Builder builder(*this, args, own, members);
    switch (args.kind) {
        case CollectiveKind::barrier: builder.recursive_doubling({}); break;
        case CollectiveKind::broadcast: builder.broadcast(); break;
        case CollectiveKind::reduce: builder.reduce(); break;
        case CollectiveKind::allgather: builder.allgather(); break;
        case CollectiveKind::alltoall: builder.alltoall(); break;
        default: builder.allreduce(); break;
    }
    builder.wait();
    const bool is_rooted = args.kind == CollectiveKind::broadcast || args.kind == CollectiveKind::reduce;
    if (is_rooted && call % most_calls_ahead == most_calls_ahead - 1) {
        builder.recursive_doubling({});
        builder.wait();
    }
}

void Schedule::clear() noexcept {
    steps.clear();
    large_scratch_.reset();
}

std::span<std::byte> Schedule::scratch(std::size_t size) {
    if (size <= small_allreduce) {
        small_scratch_.resize(size);
        return small_scratch_;
    }
    large_scratch_ = std::make_unique_for_overwrite<std::byte[]>(size);  // NOLINT(modernize-avoid-c-arrays)
    return {large_scratch_.get(), size};
}

Signature signature_of(const CollectiveArgs& args) noexcept {
    const Reduction& reduction = args.reduction;
    return {static_cast<std::uint8_t>(args.kind),
            static_cast<std::uint8_t>(reduction.op),
            static_cast<std::uint8_t>(reduction.number.kind),
            reduction.number.size,
            args.root,
            args.input.size()};
}

std::string describe(const Signature& signature) {
    const auto [kind, op, number_kind, number_size, root, size] = signature;
    const Reduction reduction{static_cast<Reduce>(op), {static_cast<Number::Kind>(number_kind), number_size}};
    switch (static_cast<CollectiveKind>(kind)) {
        case CollectiveKind::barrier: return "barrier";
        case CollectiveKind::broadcast: return concat("broadcast of ", size, " bytes from member ", root);
        case CollectiveKind::reduce:
            return concat("reduce of ", size, " bytes to member ", root, " (", reduction.describe(), ')');
        case CollectiveKind::allreduce: return concat("allreduce of ", size, " bytes (", reduction.describe(), ')');
        case CollectiveKind::allgather: return concat("allgather of ", size, " bytes each, or split");
        case CollectiveKind::alltoall: return "alltoall";
        case CollectiveKind::quiesce: return "quiesce";
        case CollectiveKind::close: return "close";
    }
    return "something unknown";
}

}  // namespace weft::detail
