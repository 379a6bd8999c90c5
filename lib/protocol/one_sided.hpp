#pragma once

#include "protocol/atomics.hpp"
#include "protocol/errands.hpp"
#include "protocol/toolkit.hpp"

#include <weft/one_sided.hpp>

#include <cstddef>
#include <span>

namespace weft::detail {

/// Checks and accepts one-sided operations. Nothing that is wrong gets past it to the provider.
class OneSided {
public:
    OneSided(const Toolkit& kit, Errands& errands) noexcept : kit_(kit), errands_(errands) {}

    /// Done if the owner has checked the descriptor already.
    Status attach(const Descriptor& descriptor, Request& request, Origin origin);

    /// `group` is the notification's, or null if that is another worker's.
    Status put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options,
               const Roster* group, Origin origin);
    Status get(const Descriptor& source, std::span<const GetSegment> segments, const GetOptions& options,
               Origin origin);
    Status atomic(const Descriptor& target, std::size_t offset, const AtomicWord& change, void* previous,
                  const Completion& completion, Origin origin);

    /// Joins the atomics like it in the open frame. False if it must go through `atomic`.
    bool append(const Descriptor& target, std::size_t offset, const AtomicWord& change) noexcept {
        // A cursor means that an atomic of this kind has passed the other checks, and that the frame is still open.
        const Attachment* const attachment = errands_.attachments().find(target);
        const std::size_t size = size_of(change.word);
        if (attachment == nullptr || !attachment->usable() || !fits(offset, size, target.size()) ||
            !Regions::is_aligned(target, offset, size) || change.op > AtomicOp::swap) [[unlikely]] {
            return false;
        }
        const wire::Change item{offset, change.operand};
        return detail::append(kit_.outbox.cursors(), attachment->peer->id, changes_subject(attachment->subject(change)),
                              wire::bytes_of(item));
    }

private:
    PeerState* owner_of(const Descriptor& descriptor);
    Status check(const Descriptor& descriptor, Rights needed, const Completion& completion, Origin origin);
    Status check_put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options,
                     const Roster* group, Origin origin);
    Status put_packed(const Attachment& attachment, const PutSegment& segment, const Completion& completion,
                      const std::optional<Errand::Notice>& notice, Origin origin);
    bool admit(Errand& draft, const Descriptor& descriptor, std::size_t bytes, Origin origin);

    Toolkit kit_;
    Errands& errands_;
};

}  // namespace weft::detail
