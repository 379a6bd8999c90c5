#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "protocol/regions.hpp"
#include "protocol/toolkit.hpp"
#include "wire/items.hpp"

#include <weft/one_sided.hpp>
#include <weft/region.hpp>

#include <cstddef>
#include <cstdint>
#include <unordered_map>

namespace weft::detail {

struct Errand;

/// This worker's hold on a region of a peer's.
struct Attachment {
    /// Whether new operations can go straight out.
    [[nodiscard]] bool usable() const noexcept { return granted && !revoked; }

    /// For the records that use the region.
    [[nodiscard]] std::uint32_t subject() const noexcept { return wire::Use{grant}.pack(); }
    [[nodiscard]] std::uint32_t subject(const AtomicWord& change) const noexcept {
        return wire::Use{grant, static_cast<std::uint8_t>(change.op), static_cast<std::uint8_t>(change.word)}.pack();
    }

    std::uint64_t id = 0;
    Descriptor descriptor;
    PeerState* peer = nullptr;
    bool granted = false;
    bool revoked = false;  // this may come first, since control records overtake each other
    std::uint32_t grant = 0;
    wire::Extent memory = {};
    std::size_t errands = 0;
    List<Errand> waiting = {};  // for the grant
};

/// The regions that this worker has used and whose owners have not closed them.
class Attachments {
public:
    explicit Attachments(const Toolkit& kit) noexcept : kit_(kit) {}

    [[nodiscard]] Attachment* find(const Descriptor& descriptor) noexcept {
        if (last_ != nullptr && last_->descriptor == descriptor) return last_;
        const auto found = by_descriptor_.find(descriptor);
        return found != by_descriptor_.end() ? last_ = found->second : nullptr;
    }

    /// Null unless it is to that peer.
    [[nodiscard]] Attachment* find(const PeerState& peer, std::uint64_t id) noexcept {
        Attachment* const attachment = attachments_.find(id);
        return attachment != nullptr && attachment->peer == &peer ? attachment : nullptr;
    }

    /// Asks the owner to check the descriptor.
    Attachment& request(PeerState& peer, const Descriptor& descriptor) {
        Attachment& attachment = attachments_.create(Attachment{.descriptor = descriptor, .peer = &peer});
        by_descriptor_.emplace(descriptor, &attachment);
        const wire::Attach attach{attachment.id, descriptor};
        kit_.outbox.post(peer, Item::of(wire::Kind::attach, 0, attach), Origin::own);
        return attachment;
    }

    /// The detach follows every record and write that used the region, so the owner finds them done.
    void detach_if_drained(Attachment& attachment) {
        if (!attachment.granted || !attachment.revoked || attachment.errands != 0) return;
        kit_.outbox.post(*attachment.peer, {wire::Kind::detach, attachment.subject()}, Origin::own);
        forget(attachment);
    }

    void forget(Attachment& attachment) {
        last_ = nullptr;
        by_descriptor_.erase(attachment.descriptor);
        attachments_.destroy(attachment);
    }

    template <class Visit>
    void for_each(Visit visit) {
        attachments_.for_each(visit);
    }

private:
    struct BySecret {
        std::size_t operator()(const Descriptor& descriptor) const noexcept { return Regions::secret_of(descriptor); }
    };

    Toolkit kit_;
    Pool<Attachment> attachments_;
    std::unordered_map<Descriptor, Attachment*, BySecret> by_descriptor_;
    Attachment* last_ = nullptr;
};

}  // namespace weft::detail
