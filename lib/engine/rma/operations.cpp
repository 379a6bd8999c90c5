#include "engine/rma/operations.hpp"

#include "engine/rma/atomics.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

Status region_destroyed_by(const PeerState& peer) {
    return failure(Code::bad_region, name_of(peer.id), " destroyed the region while it was in use");
}

}  // namespace

/// An operation on a region of a peer's. It keeps the attachment from being detached.
class RmaOperations::RmaOp : public Op {
public:
    RmaOp(RmaOperations& operations, Attachment& to, const char* verb) noexcept
        : owner(operations), attachment(to), verb_(verb) {
        ++to.users;
    }

    [[nodiscard]] std::string describe() const final { return concat(verb_, " a region of ", name_of(peer->id)); }
    // The owner of a region takes its memory back only by destroying it.
    Status on_refusal(const Status& /*reason*/) final { return region_destroyed_by(*peer); }
    void on_end() override { owner.attachments_.release(attachment); }

    RmaOperations& owner;
    Attachment& attachment;

private:
    const char* verb_;
};

/// Ends with the target's answer. By itself it is the remote completion of a put, which is its child.
class RmaOperations::Answered : public RmaOp {
public:
    using RmaOp::RmaOp;

    void on_child_end() override { finished = finished || !has_asked; }

    bool has_asked = false;
};

/// Ends when the source is free.
class RmaOperations::Put final : public RmaOp {
public:
    Put(RmaOperations& operations, Attachment& to, std::span<const PutSegment> segments, bool copies,
        const std::optional<PutNotification>& notification)
        : RmaOp(operations, to, "a put to"), segments_(segments.begin(), segments.end()), notification_(notification) {
        if (!copies) return;
        std::size_t size = 0;
        for (const PutSegment& segment : segments) size += segment.bytes.size();
        copy_.reserve(size);
        for (PutSegment& segment : segments_) {
            copy_.insert(copy_.end(), segment.bytes.begin(), segment.bytes.end());
            segment.bytes = Bytes(copy_).last(segment.bytes.size());
        }
    }

    // Records are posted only as fast as they leave, so that a large put does not fill the backlog.
    void resume() override {
        if (attachment.mapping && !failed())
            put_mapped(attachment, std::span(segments_).subspan(std::exchange(next_, segments_.size())));
        for (; next_ < segments_.size() && !failed(); ++next_) {
            PutSegment& rest = segments_[next_];
            if (!is_within_segment_ && write_by_rma(rest)) continue;
            for (is_within_segment_ = true; !rest.bytes.empty(); post_fragment(rest)) {
                if (Outbox::wants_more(*peer)) continue;
                owner.ops_.retry(*this);
                return;
            }
            is_within_segment_ = false;
        }
        owner.ops_.finish(*this);
    }

    // A record that follows RMA writes finds their data there, so the acknowledgement of its frame covers them too.
    void on_end() override {
        auto* const answered = dynamic_cast<Answered*>(parent);
        if (!failed() && !attachment.mapping && (answered != nullptr || (has_written_ && !notification_))) {
            const wire::rma::Fence fence{answered != nullptr ? answered->id : 0};
            Item item = Item::of(wire::rma::fence, attachment.subject(), fence);
            item.more = notification_ || answered == nullptr;
            owner.outbox_.post(*peer, item, Origin::internal);
            if (answered != nullptr) answered->has_asked = true;
        }
        if (!failed() && notification_) owner.notify_(*peer, *notification_);
        RmaOp::on_end();
    }

private:
    bool write_by_rma(const PutSegment& segment) {
        const TypedBuffer from = TypedBuffer::to_read(segment.bytes, buffer.region);
        if (!peer->path.rma.may_write) return offer(segment, from);
        const bool is_written = owner.rendezvous_.put(*this, attachment.memory, segment.offset, from);
        has_written_ = has_written_ || is_written;
        return is_written;
    }

    bool offer(const PutSegment& segment, const TypedBuffer& from) {
        if (attachment.memory.address == Rts::no_address || !from.has_memory() ||
            select_protocol(peer->path, {Use::put, from.size, from.kind, has_deadline()}) != Protocol::rma) {
            return false;
        }
        auto& source = owner.ops_.start<Source>({.peer = peer, .parent = this, .buffer = from});
        const wire::rma::WriteRts record{{segment.offset}, owner.rendezvous_.expose(source, Use::rendezvous)};
        owner.outbox_.post(*peer, Item::of(wire::rma::write_rts, attachment.subject(), record), Origin::internal);
        return true;
    }

    void post_fragment(PutSegment& rest) {
        const Bytes data = rest.bytes.first(std::min(rest.bytes.size(), peer->path.eager_limit()));
        const wire::rma::WriteHeader header{rest.offset};
        rest = {rest.offset + data.size(), rest.bytes.subspan(data.size())};
        Item item = Item::of(wire::rma::write, attachment.subject(), header, {&data, 1});
        item.more = !rest.bytes.empty() || next_ + 1 < segments_.size() ||
                    (children.empty() && (notification_ || parent != nullptr));
        owner.outbox_.post(*peer, item, Origin::internal);
    }

    std::vector<PutSegment> segments_;
    std::vector<std::byte> copy_;
    std::size_t next_ = 0;
    std::optional<PutNotification> notification_;
    bool is_within_segment_ = false;
    bool has_written_ = false;  // by RMA
};

class RmaOperations::Get final : public RmaOp {
public:
    Get(RmaOperations& operations, Attachment& to, std::span<const GetSegment> segments)
        : RmaOp(operations, to, "a get from"), segments_(segments.begin(), segments.end()) {}

    void resume() override {
        if (attachment.mapping && !failed()) get_mapped(attachment, segments_);
        for (const GetSegment& segment : failed() || attachment.mapping ? std::span<GetSegment>() : segments_) {
            owner.rendezvous_.get(*this, attachment.memory, segment.offset,
                                  TypedBuffer::to_write(segment.memory, buffer.region));
        }
        owner.ops_.finish(*this);
    }

private:
    std::vector<GetSegment> segments_;
};

/// Its buffer is for the previous value.
class RmaOperations::Atomic final : public Answered {
public:
    Atomic(RmaOperations& operations, Attachment& to, std::size_t offset, const AtomicWord& atomic,
           bool is_followed) noexcept
        : Answered(operations, to, "an atomic on"), offset_(offset), atomic_(atomic), is_followed_(is_followed) {}

    void resume() override {
        if (attachment.mapping && !failed()) {
            copy_at(buffer, 0, wire::bytes_of(apply_atomic(attachment.mapping.get() + offset_, atomic_)));
        } else if (is_followed_ && !failed()) {
            const wire::rma::Atomic record{{offset_, atomic_.operand}, atomic_.expected, id};
            has_asked = true;
            owner.outbox_.post(*peer, Item::of(wire::rma::atomic, attachment.subject(atomic_), record),
                               Origin::internal);
            return;
        } else if (!failed()) {
            owner.post_atomic(attachment, offset_, atomic_, Origin::internal);
        }
        owner.ops_.finish(*this);
    }

private:
    std::size_t offset_;
    AtomicWord atomic_;
    bool is_followed_;
};

// The program may have the same memory mapped, so the two sides of a copy can overlap.
void RmaOperations::put_mapped(const Attachment& attachment, std::span<const PutSegment> segments) noexcept {
    for (const auto [offset, bytes] : segments) {
        if (!bytes.empty()) std::memmove(attachment.mapping.get() + offset, bytes.data(), bytes.size());
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);  // a remote completion says that the data is visible
}

void RmaOperations::get_mapped(const Attachment& attachment, std::span<const GetSegment> segments) noexcept {
    for (const auto [offset, memory] : segments) {
        if (!memory.empty()) std::memmove(memory.data(), attachment.mapping.get() + offset, memory.size());
    }
    std::atomic_thread_fence(std::memory_order_acquire);
}

bool RmaOperations::post_small_put(const Attachment& attachment, const PutSegment& segment,
                                   const std::optional<PutNotification>& notification, const Post& call) {
    const wire::rma::WriteHeader header{segment.offset};
    Item item = Item::of(wire::rma::write, attachment.subject(), header, {&segment.bytes, 1});
    item.more = notification.has_value();
    item.reserve = notification ? BlockStore::footprint : 0;
    if (!outbox_.post(*attachment.peer, item, call)) return false;
    if (notification) notify_(*attachment.peer, *notification);
    ops_.complete_at_once(call.completion);
    return true;
}

bool RmaOperations::post_atomic(const Attachment& attachment, std::size_t offset, const AtomicWord& atomic,
                                Origin origin) {
    const wire::rma::Atomic record{{offset, atomic.operand}, atomic.expected};
    if (atomic.op == AtomicOp::compare_swap) {
        return outbox_.post(*attachment.peer, Item::of(wire::rma::atomic, attachment.subject(atomic), record), origin);
    }
    Item item = Item::of(wire::rma::atomics, attachment.subject(atomic), record.update);
    item.run.items = &statistics_.atomics;
    return outbox_.post(*attachment.peer, item, origin);
}

void RmaOperations::begin(RmaOp& op) {
    Ops& ops = op.owner.ops_;
    op.attachment.is_granted ? op.resume() : op.attachment.waiting.push_back(op);
    ops.resume_ready();  // starts any RMA now, not in the next turn
}

void RmaOperations::start_put(OpSpec spec, Attachment& attachment, std::span<const PutSegment> segments, bool copies,
                              const std::optional<PutNotification>& notification, const Completion& remote_completion) {
    if (Notifier::wanted(remote_completion)) {
        OpSpec remote = spec;
        remote.completion = &remote_completion;
        remote.buffer = {};
        spec.parent = &ops_.start<Answered>(remote, *this, attachment, "a put to");
        spec.charge = 0;
    }
    begin(ops_.start<Put>(spec, *this, attachment, segments, copies, notification));
}

void RmaOperations::start_get(const OpSpec& spec, Attachment& attachment, std::span<const GetSegment> segments) {
    begin(ops_.start<Get>(spec, *this, attachment, segments));
}

void RmaOperations::start_atomic(const OpSpec& spec, Attachment& attachment, std::size_t offset,
                                 const AtomicWord& atomic) {
    begin(ops_.start<Atomic>(spec, *this, attachment, offset, atomic, Notifier::wanted(*spec.completion)));
}

bool RmaOperations::on_answer(const PeerState& peer, const wire::rma::Answer& answer) {
    auto* const op = ops_.find<Answered>(answer.op, peer);
    if (op == nullptr || !op->has_asked) return false;
    if (answer.is_lost == 0) copy_at(op->buffer, 0, wire::bytes_of(answer.previous));
    ops_.finish(*op, answer.is_lost != 0 ? region_destroyed_by(peer) : Status());
    return true;
}

}  // namespace weft::detail
