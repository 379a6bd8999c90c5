#pragma once

#include "engine/coll/schedule.hpp"
#include "engine/core/groups.hpp"
#include "transport/transport.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <optional>
#include <vector>

namespace weft::detail {

/// Small collectives of a group whose members all share memory. They take one round and no frame: each member publishes
/// its call in a segment of its own, and reads the segments of those whose data it needs. A segment is a ring with an
/// entry for each call, which no member gets far enough ahead to overrun.
///
/// Data that does not fit its entry fills two halves of the segment in turn. The call that fills a half waits for all
/// members to begin it, which shows that they have read the other half.
class SharedSegments {
public:
    enum class Outcome : std::uint8_t {
        done,
        waiting,     // for `member()`
        mismatch,    // with that member's `signature()`
        overrun,     // by that member, which only failed calls make possible
        wrong_size,  // of that member's block of an alltoall
        too_large,   // some member's part of an alltoall, so all must use a schedule
    };

    /// Empty unless the group can have them. All of its members come to the same answer.
    static std::optional<SharedSegments> of(const RankMap& group, Transport& transport);

    /// Whether any group's segments could take the call.
    [[nodiscard]] static bool may_take(const CollectiveArgs& args) noexcept {
        return args.kind <= CollectiveKind::scatter && size_of(args) <= most_bulk_data;
    }
    /// It depends only on the call's signature. A reduction here reads every member's data, which a tree need not.
    [[nodiscard]] bool takes(const CollectiveArgs& args) const noexcept {
        using enum CollectiveKind;
        const bool reads_all =
            args.kind == reduce || args.kind == allreduce || args.kind == scan || args.kind == exclusive_scan;
        const std::size_t members = segments_.size();
        return may_take(args) && (!reads_all || members == 2 || size_of(args) * members <= most_data * most_members);
    }

    [[nodiscard]] bool has_published(std::uint64_t call) const noexcept { return stamp_ == call + 1; }
    /// Returns a bit for each member that has asked to be woken.
    std::uint64_t publish(const CollectiveArgs& args, std::uint64_t call, bool others_spin) noexcept;
    /// Looks for the other members' parts of the call that was published last. It writes the result once it has all.
    Outcome collect(const CollectiveArgs& args) noexcept;
    /// Takes back the call that was published last, so that no member ends it who has not yet.
    void withdraw() noexcept { entry_of(own_).stamp.store(0, std::memory_order_relaxed); }
    /// Asks `member()` for a record once it has published. False if it has done so meanwhile.
    bool ask_for_wake_up() noexcept;
    [[nodiscard]] bool is_waiting() const noexcept { return next_ != end_ && entry_of(next_).stamp.load() < stamp_; }

    [[nodiscard]] std::uint32_t member() const noexcept { return next_; }
    [[nodiscard]] Signature signature() const noexcept { return entry_of(next_).signature; }
    [[nodiscard]] std::size_t block_size() const noexcept {
        return start_of_block(next_, own_ + 1) - start_of_block(next_, own_);
    }

private:
    static constexpr std::uint32_t most_members = 64;
    static constexpr std::size_t most_data = 232;
    static constexpr std::size_t most_bulk_data = std::size_t{48} << 10U;
    static constexpr std::size_t half_size = std::size_t{256} << 10U;
    static constexpr std::size_t line_size = 64;
    static constexpr std::size_t most_prefetched = 4096;
    using BulkLine = std::uint16_t;  // where a call's bulk data is; it comes first in the entry's data
    using BlockEnd = std::uint16_t;  // of an alltoall
    static constexpr BlockEnd does_not_fit = 0xffff;

    struct Entry {
        std::atomic<std::uint64_t> stamp;  // one more than the call's number; storing it publishes the entry
        Signature signature;
        std::array<std::byte, most_data> data;
    };
    struct Segment {
        std::array<Entry, 2 * most_calls_ahead> entries;
        std::atomic<std::uint64_t> sleepers;
        std::atomic<std::uint64_t> oldest_bulk_stamp;  // the bulk data of earlier calls is being overwritten
        alignas(line_size) std::array<std::byte, 2 * half_size> bulk_data;
    };
    static_assert(sizeof(Segment) <= collective_segment_size);

    [[nodiscard]] Entry& entry_of(std::uint32_t member, std::uint64_t ahead = 0) const noexcept {
        return segments_[member]->entries[(stamp_ + ahead) % (2 * most_calls_ahead)];
    }
    [[nodiscard]] static std::size_t size_of(const CollectiveArgs& args) noexcept {
        return std::max<std::uint64_t>(args.input.size(), args.size);
    }
    [[nodiscard]] std::byte* bulk_data_of(std::uint32_t member) const noexcept {
        const std::size_t offset = wire::load<BulkLine>(entry_of(member).data.data()) * line_size;
        return &segments_[member]->bulk_data[std::min(offset, 2 * half_size - most_bulk_data)];
    }
    [[nodiscard]] std::byte* data_of(const CollectiveArgs& args, std::uint32_t member) const noexcept {
        return size_of(args) <= most_data ? entry_of(member).data.data() : bulk_data_of(member);
    }
    [[nodiscard]] std::byte* end_of_block(std::uint32_t from, std::size_t to) const noexcept {
        return &entry_of(from).data[sizeof(BulkLine) + to * sizeof(BlockEnd)];
    }
    [[nodiscard]] std::size_t start_of_block(std::uint32_t from, std::size_t to) const noexcept;
    [[nodiscard]] bool blocks_fit_entry(std::uint32_t member) const noexcept;
    [[nodiscard]] std::byte* blocks_of(std::uint32_t member) const noexcept;
    std::byte* allocate_bulk_data(std::size_t size) noexcept;
    void write_input(const CollectiveArgs& args) noexcept;
    bool write_result(const CollectiveArgs& args) noexcept;
    bool pack_blocks(const CollectiveArgs& args) noexcept;
    bool unpack_blocks(const CollectiveArgs& args) noexcept;
    void combine_all(const CollectiveArgs& args, std::uint32_t members, std::size_t offset) const noexcept;

    std::vector<Segment*> segments_;
    std::uint32_t own_ = 0;
    std::uint64_t stamp_ = 0;
    std::uint32_t first_ = 0;  // the members from this one to before `end_` are needed
    std::uint32_t next_ = 0;   // the first of those that has not been seen yet
    std::uint32_t end_ = 0;
    std::size_t half_ = 0;  // the offset of the half that is being filled
    std::size_t filled_ = 0;
    BulkLine bulk_line_ = 0;
    std::size_t bulk_size_ = 0;  // of the call that was published last
    std::uint64_t first_stamp_of_half_ = 0;
};

}  // namespace weft::detail
