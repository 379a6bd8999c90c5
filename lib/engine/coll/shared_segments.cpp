#include "engine/coll/shared_segments.hpp"

#include "base/extents.hpp"
#include "base/prefetch.hpp"
#include "wire/record.hpp"

#include <algorithm>
#include <bit>

namespace weft::detail {
namespace {

using wire::copy_small;

struct Members {
    std::uint32_t first = 0;
    std::uint32_t end = 0;
};

/// The members whose data this one needs.
Members sources_of(const CollectiveArgs& args, std::uint32_t own, std::uint32_t size) noexcept {
    switch (args.kind) {
        case CollectiveKind::broadcast:
        case CollectiveKind::scatter: return {args.root, own != args.root ? args.root + 1 : args.root};
        case CollectiveKind::reduce:
        case CollectiveKind::gather: return {0, own == args.root ? size : 0};
        case CollectiveKind::scan: return {0, own + 1};
        case CollectiveKind::exclusive_scan: return {0, own};
        default: return {0, size};
    }
}

/// Whether a reduction must take the member's own values from its segment.
bool is_in_place(const CollectiveArgs& args) noexcept {
    return Extent::of(args.input).overlaps(Extent::of(args.output));
}

}  // namespace

// A member's segment is the one with its own id for the group. So the job has them, and the first groups that it makes.
std::optional<SharedSegments> SharedSegments::of(const RankMap& group, Transport& transport) {
    if (group.size == 1 || group.size > most_members || group.reuses_id) return std::nullopt;
    SharedSegments shared;
    shared.own_ = group.own;
    for (std::uint32_t member = 0; member < group.size; ++member) {
        const GroupId id = group.id_at(group.member(member));
        std::byte* const memory =
            id < collective_segments ? transport.collective_segment(group.member(member), id) : nullptr;
        if (memory == nullptr) return std::nullopt;
        shared.segments_.push_back(reinterpret_cast<Segment*>(memory));
    }
    return shared;
}

std::uint64_t SharedSegments::publish(const CollectiveArgs& args, std::uint64_t call, bool others_spin) noexcept {
    stamp_ = call + 1;
    const auto size = static_cast<std::uint32_t>(segments_.size());
    const Members awaited = ends_with_barrier(call) ? Members{0, size} : sources_of(args, own_, size);
    first_ = next_ = awaited.first;
    end_ = awaited.end;

    Entry& entry = entry_of(own_);
    // The others poll the entry and take its line back after each store, so bulk data is written before any of it.
    const bool is_bulk = size_of(args) > most_data;
    bulk_size_ = 0;
    if (is_bulk) write_input(args);
    withdraw();
    std::atomic_thread_fence(std::memory_order_release);
    if (args.kind == CollectiveKind::alltoall) {
        if (args.is_on_device || !pack_blocks(args)) {
            wire::store(end_of_block(own_, 0), does_not_fit);
            first_ = next_ = own_;
            end_ = next_ + 1;
        }
    } else if (is_bulk) {
        wire::store(entry.data.data(), bulk_line_);
    } else {
        write_input(args);
    }
    entry.signature = signature_of(args);
    // The fence would wait for a line that the others poll. Without it a request for a wake-up can be missed, but a
    // member that spins then sees the entry itself, and any other does at its next tick.
    if (others_spin) {
        entry.stamp.store(stamp_, std::memory_order_release);
    } else {
        entry.stamp.store(stamp_);
    }

    constexpr std::uint64_t unwatched = 4;  // entries ahead, where no other member is looking yet
    for (std::size_t at = 0; at < offsetof(Entry, data) + (is_bulk ? 0 : args.input.size()); at += line_size) {
        prefetch_for_writing(reinterpret_cast<const std::byte*>(&entry_of(own_, unwatched)) + at);
    }
    if (bulk_size_ <= most_prefetched) {  // for a next call of the same size
        for (std::size_t at = filled_; at < filled_ + bulk_size_; at += line_size)
            prefetch_for_writing(&segments_[own_]->bulk_data[half_ + at]);
    }
    std::atomic<std::uint64_t>& sleepers = segments_[own_]->sleepers;
    return sleepers.load() != 0 ? sleepers.exchange(0) : 0;
}

std::byte* SharedSegments::allocate_bulk_data(std::size_t size) noexcept {
    const auto is_full = [&] { return filled_ > half_size - most_bulk_data; };
    if (is_full()) {
        const std::uint64_t oldest = std::exchange(first_stamp_of_half_, stamp_);
        segments_[own_]->oldest_bulk_stamp.store(oldest, std::memory_order_relaxed);
        std::atomic_thread_fence(std::memory_order_release);
        half_ = half_size - half_;
        filled_ = 0;
    }
    bulk_line_ = static_cast<BulkLine>((half_ + filled_) / line_size);
    bulk_size_ = (size + line_size - 1) / line_size * line_size;
    // A reader's CPU prefetches past the end of long data, and would take the next call's lines from their writer.
    constexpr std::size_t long_data = 1024;
    constexpr std::size_t gap = 2048;
    filled_ += bulk_size_ + (size >= long_data ? gap : 0);
    if (is_full()) {
        first_ = next_ = 0;
        end_ = static_cast<std::uint32_t>(segments_.size());
    }
    return &segments_[own_]->bulk_data[bulk_line_ * line_size];
}

// What only this member needs does not travel.
[[gnu::always_inline]] inline void SharedSegments::write_input(const CollectiveArgs& args) noexcept {
    using enum CollectiveKind;
    const bool is_root = own_ == args.root;
    const bool is_last = own_ + 1 == segments_.size();
    Bytes input = args.input;
    if (is_root ? args.kind == gather : args.kind == broadcast || args.kind == scatter) return;
    if (((args.kind == reduce && is_root) || (args.kind == scan && is_last)) && !is_in_place(args)) return;
    std::byte* const data = size_of(args) <= most_data ? entry_of(own_).data.data() : allocate_bulk_data(input.size());
    if (args.kind == scatter || (args.kind == reduce_scatter && !is_in_place(args))) {
        const std::size_t after = (own_ + 1) * args.output.size();
        copy_small(data + after, input.data() + after, input.size() - after);
        input = input.first(after - args.output.size());
    }
    copy_small(data, input.data(), input.size());
}

// Each side stores before it loads, so with a fence at both at least one sees the other.
bool SharedSegments::ask_for_wake_up() noexcept {
    const std::uint64_t bit = std::uint64_t{1} << own_;
    std::atomic<std::uint64_t>& sleepers = segments_[next_]->sleepers;
    if ((sleepers.load() & bit) == 0) sleepers.fetch_or(bit);
    return is_waiting();
}

SharedSegments::Outcome SharedSegments::collect(const CollectiveArgs& args) noexcept {
    for (; next_ != end_; ++next_) {
        const Entry& entry = entry_of(next_);
        const std::uint64_t stamp = entry.stamp.load(std::memory_order_acquire);
        if (stamp != stamp_) return stamp < stamp_ ? Outcome::waiting : Outcome::overrun;
        if (!synchronises(args.kind)) __builtin_prefetch(&entry_of(next_, 1));  // that member may be calls ahead
        if (entry.signature != signature_of(args)) return Outcome::mismatch;
        if (args.kind == CollectiveKind::alltoall && start_of_block(next_, 1) == does_not_fit)
            return Outcome::too_large;
    }
    if (!write_result(args)) return Outcome::wrong_size;
    // As with a sequence lock, the data is good only if its stamp is still there.
    std::atomic_thread_fence(std::memory_order_acquire);
    for (next_ = first_; next_ != end_; ++next_) {
        if (entry_of(next_).stamp.load(std::memory_order_relaxed) != stamp_) return Outcome::waiting;
        if (segments_[next_]->oldest_bulk_stamp.load(std::memory_order_relaxed) > stamp_) return Outcome::overrun;
    }
    return Outcome::done;
}

[[gnu::always_inline]] inline bool SharedSegments::write_result(const CollectiveArgs& args) noexcept {
    const std::size_t size = args.input.size();
    const std::uint32_t sources = sources_of(args, own_, static_cast<std::uint32_t>(segments_.size())).end;
    switch (args.kind) {
        case CollectiveKind::scatter: {
            const std::byte* const blocks = own_ == args.root ? args.input.data() : data_of(args, args.root);
            copy_small(args.output.data(), blocks + own_ * args.output.size(), args.output.size());
            break;
        }
        case CollectiveKind::broadcast:
            if (own_ != args.root) copy_small(args.output.data(), data_of(args, args.root), size);
            break;
        case CollectiveKind::gather:
        case CollectiveKind::allgather:
            if (sources == 0 || size == 0) break;
            copy_small(&args.output[own_ * size], args.input.data(), size);  // first, since it may lie in the output
            for (std::uint32_t member = 0; member < sources; ++member) {
                if (member != own_) copy_small(&args.output[member * size], data_of(args, member), size);
            }
            break;
        case CollectiveKind::alltoall: return unpack_blocks(args);
        default:
            if (size != 0 && sources != 0)
                combine_all(args, sources, args.kind == CollectiveKind::reduce_scatter ? own_ * args.output.size() : 0);
    }
    return true;
}

// The entry says where each block ends. The member's own does not travel.
bool SharedSegments::pack_blocks(const CollectiveArgs& args) noexcept {
    std::size_t end = 0;
    for (std::uint32_t member = 0; member < segments_.size(); ++member) {
        const std::size_t size = member != own_ ? args.to[member].size() : 0;
        if (size > most_bulk_data - end) return false;
        end += size;
        wire::store(end_of_block(own_, member), static_cast<BlockEnd>(end));
    }
    if (args.to[own_].size() != args.from[own_].size()) return false;
    std::byte* at = blocks_fit_entry(own_) ? blocks_of(own_) : allocate_bulk_data(end);
    wire::store(entry_of(own_).data.data(), bulk_line_);
    for (std::uint32_t member = 0; member < segments_.size(); ++member) {
        if (member == own_) continue;
        copy_small(at, args.to[member].data(), args.to[member].size());
        at += args.to[member].size();
    }
    return true;
}

bool SharedSegments::unpack_blocks(const CollectiveArgs& args) noexcept {
    for (next_ = 0; next_ != end_; ++next_) {
        if (next_ != own_ && block_size() != args.from[next_].size()) return false;
    }
    copy_small(args.from[own_].data(), args.to[own_].data(), args.to[own_].size());
    for (std::uint32_t member = 0; member < end_; ++member) {
        if (member == own_) continue;
        const std::span<std::byte> into = args.from[member];
        const std::size_t start = start_of_block(member, own_);
        if (start + into.size() <= most_bulk_data) copy_small(into.data(), blocks_of(member) + start, into.size());
    }
    return true;
}

std::size_t SharedSegments::start_of_block(std::uint32_t from, std::size_t to) const noexcept {
    return to != 0 ? wire::load<BlockEnd>(end_of_block(from, to - 1)) : 0;
}

bool SharedSegments::blocks_fit_entry(std::uint32_t member) const noexcept {
    const std::size_t members = segments_.size();
    return sizeof(BulkLine) + members * sizeof(BlockEnd) + start_of_block(member, members) <= most_data;
}

std::byte* SharedSegments::blocks_of(std::uint32_t member) const noexcept {
    return blocks_fit_entry(member) ? end_of_block(member, segments_.size()) : bulk_data_of(member);
}

// It pairs the members as a schedule would, and so gives the same bits: see reducing.cpp.
void SharedSegments::combine_all(const CollectiveArgs& args, std::uint32_t members, std::size_t offset) const noexcept {
    constexpr std::size_t levels = std::bit_width(most_members);
    using Room = std::array<std::byte, most_bulk_data / 2>;  // each level's result is of two members or more
    alignas(std::uint64_t) Room room;                        // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::array<const std::byte*, levels> stack;              // NOLINT(cppcoreguidelines-pro-type-member-init)
    std::size_t depth = 0;
    std::uint32_t member = 0;
    const std::size_t size = args.output.size();
    const std::byte* const own = is_in_place(args) ? data_of(args, own_) : args.input.data();
    const auto values_of = [&](std::uint32_t each) { return (each == own_ ? own : data_of(args, each)) + offset; };
    const auto push = [&] {
        const std::byte* const values = values_of(member);
        // The loop that combines the values has narrow loads, and so would keep few cache misses in flight.
        for (std::size_t at = 0; member != own_ && at < std::min(size, most_prefetched); at += line_size)
            __builtin_prefetch(values + at);
        stack[depth++] = values;
        ++member;
    };
    const auto combine = [&] {
        --depth;
        const bool is_last = depth == 1 && member == members;
        const std::span<std::byte> into = is_last ? args.output : std::span(room).subspan((depth - 1) * size, size);
        args.reduction.apply(into, stack[depth - 1], stack[depth]);
        stack[depth - 1] = into.data();
    };
    if (members == 1) copy_small(args.output.data(), values_of(0), size);
    const std::uint32_t core = std::bit_floor(members);
    for (std::uint32_t number = 1; number <= core; ++number) {
        push();
        if (number <= members - core) {
            push();
            combine();
        }
        for (int merges = std::countr_zero(number); merges != 0; --merges) combine();
    }
}

}  // namespace weft::detail
