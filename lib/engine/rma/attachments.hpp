#pragma once

#include "base/linked_list.hpp"
#include "base/pool.hpp"
#include "engine/channel/outbox.hpp"
#include "engine/core/ops.hpp"
#include "engine/rma/records.hpp"
#include "engine/rma/regions.hpp"

#include <weft/one_sided.hpp>
#include <weft/region.hpp>

#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <unordered_set>

namespace weft::detail {

/// A fence holds back this module's operations as a whole, so their records never wait behind one.
template <wire::Plain Header>
Item rma_item(wire::Kind kind, std::uint32_t subject, const Header& header, Parts parts = {}) noexcept {
    Item item = Item::of(kind, subject, header, parts);
    item.passes_fences = true;
    return item;
}

inline Status region_destroyed_by(const PeerState& peer) {
    return failure(Code::bad_region, name_of(peer.id), " destroyed the region while it was in use");
}

class FetchBatch;

/// This worker's access to a region of a peer's.
struct Attachment {
    Attachment(PeerState& owner, const Descriptor& of) noexcept : descriptor(of), peer(&owner) {}

    /// Whether new operations can be sent at once.
    [[nodiscard]] bool is_usable() const noexcept { return is_granted && !is_revoked; }

    /// For the records that use the region.
    [[nodiscard]] std::uint32_t subject() const noexcept { return wire::rma::Target{grant}.pack(); }
    [[nodiscard]] std::uint32_t subject(const AtomicWord& atomic) const noexcept { return subject(grant, atomic); }
    [[nodiscard]] static std::uint32_t subject(std::uint32_t number, const AtomicWord& atomic) noexcept {
        return wire::rma::Target{number, static_cast<std::uint8_t>(atomic.op), static_cast<std::uint8_t>(atomic.word)}
            .pack();
    }

    std::uint64_t id = 0;
    Descriptor descriptor;
    PeerState* peer;
    bool is_granted = false;
    bool is_revoked = false;  // this may come first, since control records overtake each other
    bool is_refused = false;  // it then counts as granted and revoked
    bool is_for_one_use = false;
    std::uint32_t grant = 0;
    Rts memory = {};
    std::shared_ptr<std::byte> mapping;  // of the whole region; operations then need no record
    std::size_t users = 0;               // operations
    LinkedList<Op, OpQueue> waiting;     // for the grant
    FetchBatch* gets = nullptr;          // these two can still grow
    FetchBatch* fetches = nullptr;
};

/// The regions that this worker has used, and whose owners have not closed them.
///
/// Task runtimes make a region for each message, and closing one must not wait for this worker. So the first use of
/// registered memory leaves no attachment behind: a small one needs none, and a large one detaches as it ends.
class Attachments {
public:
    Attachments(Outbox& outbox, Regions& regions) noexcept : outbox_(outbox), regions_(regions) {}

    [[nodiscard, gnu::always_inline]] Attachment* find(const Descriptor& descriptor) noexcept {
        return last_ != nullptr && last_->descriptor == descriptor ? last_ : look_up(descriptor);
    }

    [[nodiscard]] bool is_new(const Descriptor& descriptor) noexcept {
        return find(descriptor) == nullptr && !Regions::is_allocated(descriptor) &&
               !used_once_.contains(Regions::secret_of(descriptor));
    }
    void note_first_use(const Descriptor& descriptor);

    /// If there is none, it asks the owner to check the descriptor.
    Attachment& find_or_request(PeerState& owner, const Descriptor& descriptor);

    /// An operation that used the attachment has ended.
    void release(Attachment& attachment);

    /// False if the record is malformed.
    bool on_attached(const PeerState& peer, const wire::rma::Attached& attached);
    void on_revoke(const PeerState& peer, const wire::rma::Revoke& revoke);

    void on_peer_failure(const PeerState& peer);

private:
    struct BySecret {
        std::size_t operator()(const Descriptor& descriptor) const noexcept { return Regions::secret_of(descriptor); }
    };

    [[nodiscard]] Attachment* find(const PeerState& peer, std::uint64_t id) noexcept;
    [[nodiscard]] Attachment* look_up(const Descriptor& descriptor) noexcept;
    void detach_if_unused(Attachment& attachment);

    Outbox& outbox_;
    Regions& regions_;
    Pool<Attachment> attachments_;
    std::unordered_map<Descriptor, Attachment*, BySecret> by_descriptor_;
    std::unordered_set<std::uint64_t> used_once_;  // the secrets of the latest such regions
    Attachment* last_ = nullptr;
};

}  // namespace weft::detail
