#include "engine/rma/attachments.hpp"

namespace weft::detail {

Attachment* Attachments::look_up(const Descriptor& descriptor) noexcept {
    const auto found = by_descriptor_.find(descriptor);
    return found != by_descriptor_.end() ? last_ = found->second : nullptr;
}

void Attachments::note_first_use(const Descriptor& descriptor) {
    constexpr std::size_t most_remembered = 8192;
    if (used_once_.size() >= most_remembered + by_descriptor_.size()) used_once_.clear();
    used_once_.insert(Regions::secret_of(descriptor));
}

Attachment& Attachments::find_or_request(PeerState& owner, const Descriptor& descriptor) {
    if (Attachment* const attachment = find(descriptor)) {
        attachment->is_for_one_use = false;
        return *attachment;
    }
    const bool is_first = is_new(descriptor);
    is_first ? note_first_use(descriptor) : static_cast<void>(used_once_.erase(Regions::secret_of(descriptor)));
    Attachment& attachment = attachments_.create(owner, descriptor);
    attachment.is_for_one_use = is_first;
    by_descriptor_.emplace(descriptor, &attachment);
    const wire::rma::Attach request{attachment.id, descriptor};
    outbox_.post(owner, rma_item(wire::rma::attach, 0, request), Origin::internal);
    return attachment;
}

Attachment* Attachments::find(const PeerState& peer, std::uint64_t id) noexcept {
    Attachment* const attachment = attachments_.find(id);
    return attachment != nullptr && attachment->peer == &peer ? attachment : nullptr;
}

bool Attachments::on_attached(const PeerState& peer, const wire::rma::Attached& attached) {
    Attachment* const attachment = find(peer, attached.attachment);
    if (attachment == nullptr || attachment->is_granted) return false;
    attachment->is_granted = true;
    if (attached.grant >= wire::rma::Target::max_grants) {
        attachment->is_refused = attachment->is_revoked = true;
    } else {
        attachment->grant = static_cast<std::uint32_t>(attached.grant);
        attachment->memory = attached.memory;
        attachment->mapping = regions_.map(peer, attachment->descriptor, attached.handle);
    }
    // They go on at once and in order, so that no later atomic overtakes them.
    ++attachment->users;
    attachment->waiting.drain([](Op& op) { op.resume(); });
    release(*attachment);
    return true;
}

// This worker may have detached by itself meanwhile.
void Attachments::on_revoke(const PeerState& peer, const wire::rma::Revoke& revoke) {
    Attachment* const attachment = find(peer, revoke.attachment);
    if (attachment == nullptr) return;
    attachment->is_revoked = true;
    detach_if_unused(*attachment);
}

void Attachments::on_peer_failure(const PeerState& peer) {
    attachments_.for_each([&](Attachment& attachment) {
        if (attachment.peer != &peer) return;
        attachment.is_granted = attachment.is_revoked = true;
        detach_if_unused(attachment);
    });
}

void Attachments::release(Attachment& attachment) {
    --attachment.users;
    detach_if_unused(attachment);
}

// The detach follows every record and RMA write that used the region, so the owner finds them done.
void Attachments::detach_if_unused(Attachment& attachment) {
    if (!attachment.is_granted || attachment.users != 0 || !(attachment.is_revoked || attachment.is_for_one_use))
        return;
    // With `more`, it shares a frame with whatever the program sends in answer to the operation's end.
    const Item detach{.kind = wire::rma::detach,
                      .subject = attachment.subject(),
                      .more = !attachment.is_revoked,
                      .passes_fences = true};
    if (!attachment.is_refused) outbox_.post(*attachment.peer, detach, Origin::internal);
    last_ = nullptr;
    by_descriptor_.erase(attachment.descriptor);
    attachments_.destroy(attachment);
}

}  // namespace weft::detail
