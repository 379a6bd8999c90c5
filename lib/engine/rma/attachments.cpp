#include "engine/rma/attachments.hpp"

namespace weft::detail {

Attachment* Attachments::look_up(const Descriptor& descriptor) noexcept {
    const auto found = by_descriptor_.find(descriptor);
    return found != by_descriptor_.end() ? last_ = found->second : nullptr;
}

Attachment& Attachments::find_or_request(PeerState& owner, const Descriptor& descriptor) {
    if (Attachment* const attachment = find(descriptor)) return *attachment;
    Attachment& attachment = attachments_.create(owner, descriptor);
    by_descriptor_.emplace(descriptor, &attachment);
    const wire::rma::Attach request{attachment.id, descriptor};
    outbox_.post(owner, Item::of(wire::rma::attach, 0, request), Origin::internal);
    return attachment;
}

Attachment* Attachments::find(const PeerState& peer, std::uint64_t id) noexcept {
    Attachment* const attachment = attachments_.find(id);
    return attachment != nullptr && attachment->peer == &peer ? attachment : nullptr;
}

bool Attachments::on_attached(const PeerState& peer, const wire::rma::Attached& attached) {
    Attachment* const attachment = find(peer, attached.attachment);
    if (attachment == nullptr || attachment->is_granted) return false;
    if (attached.grant >= wire::rma::Target::max_grants) {
        const Status refusal =
            failure(Code::bad_region, name_of(peer.id),
                    " has no open region with this descriptor: it is wrong, or the region is closed");
        attachment->waiting.drain([&](Op& op) { ops_.finish(op, refusal); });
        forget(*attachment);
        return true;
    }
    attachment->is_granted = true;
    attachment->grant = static_cast<std::uint32_t>(attached.grant);
    attachment->memory = attached.memory;
    attachment->mapping = regions_.map(peer, attachment->descriptor, attached.handle);
    // They go on at once and in order, so that no later atomic overtakes them.
    ++attachment->users;
    attachment->waiting.drain([](Op& op) { op.resume(); });
    release(*attachment);
    return true;
}

bool Attachments::on_revoke(const PeerState& peer, const wire::rma::Revoke& revoke) {
    Attachment* const attachment = find(peer, revoke.attachment);
    if (attachment == nullptr) return false;
    attachment->is_revoked = true;
    detach_if_unused(*attachment);
    return true;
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
    if (!attachment.is_granted || !attachment.is_revoked || attachment.users != 0) return;
    outbox_.post(*attachment.peer, {wire::rma::detach, attachment.subject()}, Origin::internal);
    forget(attachment);
}

void Attachments::forget(Attachment& attachment) {
    last_ = nullptr;
    by_descriptor_.erase(attachment.descriptor);
    attachments_.destroy(attachment);
}

}  // namespace weft::detail
