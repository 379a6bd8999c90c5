#include "protocol/errands.hpp"

#include "base/quantity.hpp"
#include "protocol/atomics.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace weft::detail {
namespace {

std::string describe(const Errand& errand) {
    constexpr std::array kinds{"the first use of", "a put to", "a get from", "an atomic on"};
    return concat(kinds[static_cast<std::size_t>(errand.kind)], " a region of ", name_of(errand.attachment->peer->id));
}

}  // namespace

std::size_t Errands::pack_limit(const PeerState& peer) noexcept {
    return std::min(4 * kibibyte, wire::eager_limit(peer.body_limit));
}

bool Errands::post_write(const Attachment& attachment, const PutSegment& segment, bool more, Origin origin) {
    const wire::WriteHead head{segment.offset};
    Item item = Item::of(wire::Kind::write, attachment.subject(), head, {&segment.bytes, 1});
    item.more = more;
    return kit_.outbox.post(*attachment.peer, item, origin);
}

bool Errands::post_change(const Attachment& attachment, std::size_t offset, const AtomicWord& change, Origin origin) {
    const wire::Exchange exchange{{offset, change.operand}, change.expected};
    const std::uint32_t subject = attachment.subject(change);
    return kit_.outbox.post(*attachment.peer,
                            change.op == AtomicOp::compare_swap
                                ? Item::of(wire::Kind::exchange, subject, exchange)
                                : Item::of(wire::Kind::changes, subject, exchange.change),
                            origin);
}

void Errands::post_notice(PeerState& peer, const Errand::Notice& notice) {
    const wire::Immediate immediate = wire::Immediate::from(notice.immediate);
    kit_.outbox.post(peer, Item::of(wire::Kind::immediate, notice.subject, immediate), Origin::own);
    ++kit_.context.statistics.messages_sent;
}

void Errands::start(Errand draft) {
    Errand& errand = errands_.create(std::move(draft));
    errand.entry = kit_.context.ledger.enter();
    if (errand.kind != Errand::Kind::attach) {
        for (Notifier* const notifier : {&errand.local, &errand.remote}) {
            if (Deadlines::Timer timer = kit_.follow(*notifier, OperationKind::errand, errand.id))
                errand.timer = std::move(timer);
        }
    }
    Attachment& attachment = *errand.attachment;
    ++attachment.errands;
    if (!attachment.granted) {
        attachment.waiting.push_back(errand);
        return;
    }
    PeerState& peer = *attachment.peer;
    begin(errand);
    kit_.mover.push(peer);
}

void Errands::on_attached(PeerState& peer, const wire::Attached& attached) {
    Attachment* const attachment = attachments_.find(peer, attached.attachment);
    if (attachment == nullptr || attachment->granted) {
        kit_.context.malformed(peer, "it answers an attach that was not sent");
        return;
    }
    if (attached.grant >= wire::Use::max_grants) {
        const Status refusal =
            failure(Code::bad_region, name_of(peer.id),
                    " has no open region with this descriptor: it is wrong, or the region is closed");
        attachment->waiting.drain([&](Errand& errand) { end(errand, refusal); });
        attachments_.forget(*attachment);
        return;
    }
    attachment->granted = true;
    attachment->grant = static_cast<std::uint32_t>(attached.grant);
    attachment->memory = attached.memory;
    ++attachment->errands;  // so that it outlives the loop
    attachment->waiting.drain([&](Errand& errand) { begin(errand); });
    --attachment->errands;
    attachments_.detach_if_drained(*attachment);
}

void Errands::on_revoke(PeerState& peer, const wire::Revoke& revoke) {
    Attachment* const attachment = attachments_.find(peer, revoke.attachment);
    if (attachment == nullptr) {
        kit_.context.malformed(peer, "it closes a region that was not in use");
        return;
    }
    attachment->revoked = true;
    attachments_.detach_if_drained(*attachment);
}

void Errands::begin(Errand& errand) {
    if (errand.failure.failed()) {
        end(errand, errand.failure);
        return;
    }
    switch (errand.kind) {
        case Errand::Kind::attach: end(errand, {}); break;
        case Errand::Kind::put: begin_put(errand); break;
        case Errand::Kind::get: begin_get(errand); break;
        case Errand::Kind::atomic: begin_atomic(errand); break;
    }
}

Move::Ended Errands::count_move(Errand& errand) {
    return [this, &errand](const Status& status) {
        if (status.failed()) errand.failure = status;
        --errand.moves;
        settle(errand);
    };
}

void Errands::begin_put(Errand& errand) {
    const Attachment& attachment = *errand.attachment;
    std::erase_if(errand.puts, [&](const PutSegment& segment) {
        const bool written = !errand.timer && segment.bytes.size() > pack_limit(*attachment.peer) &&
                             kit_.mover.write(*attachment.peer, FarMemory::in(attachment.memory, segment.offset),
                                              segment.bytes, errand.region.share(), count_move(errand), &errand);
        if (written) ++errand.moves;
        return written || segment.bytes.empty();
    });
    errand.wrote = errand.moves != 0;
    stream(errand);
}

void Errands::stream(Errand& errand) {
    const PeerState& peer = *errand.attachment->peer;
    const std::size_t limit = wire::eager_limit(peer.body_limit);
    const auto wants_more = [&] { return errand.puts_sent < errand.puts.size() && !errand.failure.failed(); };
    while (wants_more() && Outbox::wants_more(peer)) {
        PutSegment& rest = errand.puts[errand.puts_sent];
        const PutSegment piece{rest.offset, rest.bytes.first(std::min(rest.bytes.size(), limit))};
        rest = {rest.offset + piece.bytes.size(), rest.bytes.subspan(piece.bytes.size())};
        if (rest.bytes.empty()) ++errand.puts_sent;
        const bool closing_record = errand.moves == 0 && (errand.notice || errand.remote.wanted());
        post_write(*errand.attachment, piece, wants_more() || closing_record, Origin::own);
    }
    errand.streaming = wants_more();
    if (errand.streaming) {
        streaming_.push_back(errand);
    } else {
        settle(errand);
    }
}

void Errands::begin_get(Errand& errand) {
    const Attachment& attachment = *errand.attachment;
    errand.moves = errand.gets.size();
    for (const GetSegment& segment : errand.gets) {
        kit_.mover.read(*attachment.peer, FarMemory::in(attachment.memory, segment.offset).under(errand.timer),
                        segment.memory, errand.region.share(), count_move(errand), &errand);
    }
    settle(errand);
}

void Errands::begin_atomic(Errand& errand) {
    const Attachment& attachment = *errand.attachment;
    if (!errand.remote.wanted()) {
        post_change(attachment, errand.offset, errand.change, Origin::own);
        end(errand, {});
        return;
    }
    const wire::Exchange exchange{{errand.offset, errand.change.operand}, errand.change.expected, errand.id};
    errand.asked = true;
    kit_.outbox.post(*attachment.peer, Item::of(wire::Kind::exchange, attachment.subject(errand.change), exchange),
                     Origin::own);
}

// Once the data has left or come.
void Errands::settle(Errand& errand) {
    if (errand.moves != 0 || errand.streaming) return;
    PeerState& peer = *errand.attachment->peer;
    if (errand.kind == Errand::Kind::get || errand.failure.failed()) {
        end(errand, errand.failure);
        return;
    }
    errand.region = {};
    errand.local.end({}, kit_.callbacks);
    if (errand.remote.wanted()) {
        const wire::Fence fence{errand.id};
        Item item = Item::of(wire::Kind::fence, errand.attachment->subject(), fence);
        item.more = errand.notice.has_value();
        errand.asked = true;
        kit_.outbox.post(peer, item, Origin::own);
    }
    if (errand.notice) post_notice(peer, *errand.notice);
    if (errand.asked) return;
    if (errand.wrote && !errand.notice) unfenced_.add_once(peer);
    end(errand, {});
}

void Errands::on_answer(PeerState& peer, const wire::Answer& answer, bool lost) {
    Errand* const errand = errands_.find(answer.errand);
    if (errand == nullptr || !errand->asked || errand->attachment->peer != &peer) {
        kit_.context.malformed(peer, "it answers an operation that was not sent");
    } else if (lost) {
        end(*errand, failure(Code::bad_region, name_of(peer.id), " destroyed the region while it was in use"));
    } else {
        if (errand->previous != nullptr) std::memcpy(errand->previous, &answer.previous, size_of(errand->change.word));
        end(*errand, {});
    }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): it may be the errand's
void Errands::end(Errand& errand, Status status) {
    Attachment& attachment = *errand.attachment;
    Notifier local = std::move(errand.local);
    Notifier remote = std::move(errand.remote);
    const bool is_told = errand.is_given_up;
    errands_.destroy(errand);
    if (local.end(status, kit_.callbacks) || is_told) {
        remote.end(status, kit_.callbacks);
    } else {
        kit_.end(remote, status);
    }
    --attachment.errands;
    attachments_.detach_if_drained(attachment);
}

// It stays until what it has asked of its peer has come.
bool Errands::give_up(std::uint64_t id, Code why) {
    Errand* const errand = errands_.find(id);
    if (errand == nullptr) return false;
    errand->failure = given_up(why, describe(*errand));
    if (!kit_.mover.disown(errand, errand->failure)) return false;
    errand->previous = nullptr;
    errand->region = {};
    errand->is_given_up = true;
    errand->local.end(errand->failure, kit_.callbacks);
    errand->remote.end(errand->failure, kit_.callbacks);
    return true;
}

void Errands::explain(Reasons& reasons) {
    errands_.for_each([&](const Errand& errand) {
        reasons.add(*errand.attachment->peer, errand.is_given_up, "no answer to " + describe(errand));
    });
}

// One fence serves a whole train of writes.
void Errands::push() {
    streaming_.drain([&](Errand& errand) { stream(errand); });
    unfenced_.drain([&](PeerState& peer) {
        if (Mover::is_idle(peer)) {
            fence(peer);
        } else {
            unfenced_.push_back(peer);
        }
    });
}

void Errands::fence_all() {
    unfenced_.drain([&](PeerState& peer) { fence(peer); });
}

void Errands::fence(PeerState& peer) {
    const wire::Fence fence;
    kit_.outbox.post(peer, Item::of(wire::Kind::fence, 0, fence), Origin::own);
}

void Errands::abandon(const PeerState* peer, const Status& status) {
    attachments_.for_each([&](Attachment& attachment) {
        if (peer != nullptr && attachment.peer != peer) return;
        attachment.waiting.drain([&](Errand& errand) { end(errand, status); });
        attachment.granted = attachment.revoked = true;
        attachments_.detach_if_drained(attachment);
    });
    errands_.for_each([&](Errand& errand) {
        if (peer != nullptr && errand.attachment->peer != peer) return;
        errand.failure = status;
        if (errand.asked) end(errand, status);
    });
    push();
}

}  // namespace weft::detail
