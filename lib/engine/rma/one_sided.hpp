#pragma once

#include "engine/channel/channel.hpp"
#include "engine/core/module.hpp"
#include "engine/rma/atomics.hpp"
#include "engine/rma/attachments.hpp"
#include "engine/rma/fetch_batch.hpp"
#include "engine/rma/operations.hpp"
#include "engine/rma/regions.hpp"

#include <weft/one_sided.hpp>

#include <cstddef>
#include <span>

namespace weft::detail {

/// The module for one-sided operations. It checks and accepts them, so that nothing wrong reaches the provider.
class OneSided final : public Module {
public:
    OneSided(ModuleTable& table, Transport& transport, PeerTable& peers, Ops& ops, const Backlog& backlog,
             ErrorQueue& errors, Channel& channel, Rendezvous& rendezvous, Statistics& statistics,
             RmaOperations::Notify notify);

    /// `group` is the notification's, or null if that group is another worker's.
    Status put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options,
               const RankMap* group, const Post& call);
    Status get(const Descriptor& source, std::span<const GetSegment> segments, const GetOptions& options,
               const Post& call);
    Status atomic(const Descriptor& target, std::size_t offset, const AtomicWord& atomic, void* previous,
                  const Post& call);

    /// The fast path for an operation with no options: where the bytes are mapped, or null if they are not, or if the
    /// operation would fail. It counts the operation in `statistic`, and its bytes in any `bytes`.
    [[gnu::always_inline]] std::byte* find_mapped(const Descriptor& descriptor, std::size_t offset, std::size_t size,
                                                  Rights needed, std::uint64_t Statistics::* statistic,
                                                  std::uint64_t Statistics::* bytes = nullptr) noexcept {
        const Attachment* const attachment = attachments_.find(descriptor);
        if (attachment == nullptr || !attachment->mapping || attachment->is_revoked ||
            !allows(descriptor.rights(), needed) || !fits(offset, size, descriptor.size()) ||
            !peers_.is_open(attachment->peer) || !Fences::allow_direct(*attachment->peer))
            return nullptr;
        ++(statistics_.*statistic);
        if (bytes != nullptr) statistics_.*bytes += size;
        return attachment->mapping.get() + offset;
    }
    /// The same for an atomic, which it applies. If it returns false, it has done nothing.
    bool apply_mapped(const Descriptor& target, std::size_t offset, const AtomicWord& atomic, void* previous) noexcept;
    /// Null unless the region is attached and mapped.
    std::shared_ptr<std::byte> mapping_of(const Descriptor& descriptor) noexcept {
        const Attachment* const attachment = attachments_.find(descriptor);
        return attachment != nullptr ? attachment->mapping : nullptr;
    }

    /// The fast path for an atomic that joins others like it in the open frame. If it returns false, it has done
    /// nothing.
    bool append_atomic(const Descriptor& target, std::size_t offset, const AtomicWord& atomic) noexcept {
        // A cursor means that an atomic of this kind has passed the other checks, and that its frame is still open.
        const Attachment* const attachment = attachments_.find(target);
        if (attachment != nullptr && attachment->mapping) return apply_mapped(target, offset, atomic, nullptr);
        const std::size_t size = size_of(atomic.word);
        if (attachment == nullptr || !attachment->is_usable() || !fits(offset, size, target.size()) ||
            !Regions::is_aligned(target, offset, size) || atomic.op > AtomicOp::swap) [[unlikely]] {
            return false;
        }
        const wire::rma::Update update{offset, atomic.operand};
        return append(outbox_.cursors(), attachment->peer->id,
                      cursor_subject(wire::rma::atomics, attachment->subject(atomic)), wire::bytes_of(update));
    }

    bool on_message(const Received& received) override { return regions.on_message(received); }
    bool on_control(const Received& received) override;
    void on_peer_failure(PeerState& peer, bool /*is_error*/) override { attachments_.on_peer_failure(peer); }
    void after_shut_down() override { regions.close_all(); }

    Regions regions;
    Fences fences;

private:
    /// The fast paths for a get, or an atomic that fetches, with no option but its completion. They add it to a batch,
    /// whose first entry has passed the other checks. If they return false, they have done nothing.
    bool append_get(const Descriptor& source, const GetSegment& segment, const Completion& completion) {
        const Attachment* const attachment = attachments_.find(source);
        const std::size_t size = segment.memory.size();
        if (attachment == nullptr || attachment->gets == nullptr || !attachment->gets->takes(completion, size) ||
            !can_append(*attachment, segment.offset, size))
            return false;
        ++statistics_.gets;
        statistics_.get_bytes += size;
        attachment->gets->add({segment.offset}, segment.memory.data());
        return true;
    }
    bool append_fetch(const Descriptor& target, std::size_t offset, const AtomicWord& atomic, void* previous,
                      const Completion& completion) {
        const Attachment* const attachment = attachments_.find(target);
        const std::size_t size = size_of(atomic.word);
        if (attachment == nullptr || attachment->fetches == nullptr || previous == nullptr ||
            atomic.op >= AtomicOp::compare_swap || !attachment->fetches->takes(completion, atomic) ||
            !can_append(*attachment, offset, size) || !Regions::is_aligned(target, offset, size) ||
            !Fences::allow_record(*attachment->peer))
            return false;
        ++statistics_.atomics;
        attachment->fetches->add({offset, atomic.operand}, previous);
        return true;
    }

    [[nodiscard]] bool can_append(const Attachment& attachment, std::size_t offset, std::size_t size) const noexcept {
        return !attachment.is_revoked && peers_.is_open(attachment.peer) &&
               fits(offset, size, attachment.descriptor.size());
    }
    /// Whether an operation that would be one record and its answer should begin a batch instead.
    [[nodiscard]] bool suits_batch(const PeerState& owner, const Post& call) const noexcept;
    Status start_batch(Attachment& attachment, const wire::rma::Update& first, std::span<std::byte> result,
                       const AtomicWord* atomic, const Post& call);
    /// Null unless the region is attached, granted and not mapped.
    Attachment* find_for_records(const Descriptor& descriptor) noexcept;
    Status post_read(Attachment& attachment, std::size_t offset, const TypedBuffer& into, const Post& call);
    Status post_atomic(const Descriptor& target, std::size_t offset, const AtomicWord& atomic, void* previous,
                       const Post& call);
    PeerState* owner_of(const Descriptor& descriptor);
    Status check(const Descriptor& descriptor, Rights needed, const Post& call);
    Status check_put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options,
                     const RankMap* group, const Post& call);
    template <class Segment, class Local>
    Status check_overlap(const Descriptor& remote, std::span<const Segment> segments, Local local_of, Use use);
    /// Null unless an operation can use the region's mapping now, with room for the callbacks of its completions and
    /// for `more` bytes of records. It then ends within the call.
    const Attachment* admit_mapped(const Descriptor& descriptor, const Post& call, std::size_t more = 0);
    /// Whether an operation with one segment of `size` bytes can go as a single record, with no attachment.
    [[nodiscard]] bool is_small_first_use(const PeerState& owner, const Descriptor& descriptor,
                                          std::size_t size) noexcept;
    Status post_put(const Descriptor& target, std::span<const PutSegment> segments, std::size_t size,
                    const PutOptions& options, const RankMap& group, const Post& call);
    void end_mapped_put(PeerState& owner, const std::optional<PutNotification>& notification,
                        const Completion& remote_completion, const Post& call);
    Status post_get(const Descriptor& source, std::span<const GetSegment> segments, const Region* region,
                    const Post& call, DeviceUse device);
    template <class Segment, class Options, class Local>
    DeviceUse device_use(std::span<const Segment> segments, const Options& options, Local local_of);

    PeerTable& peers_;
    Ops& ops_;
    const Backlog& backlog_;
    Outbox& outbox_;
    Control& control_;
    Departures& departures_;
    Statistics& statistics_;
    Attachments attachments_;
    RmaOperations operations_;
    FetchBatch::Services batch_services_;
};

}  // namespace weft::detail
