#include "engine/rma/operations.hpp"

#include "engine/rma/atomics.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

Status descriptor_refused_by(const PeerState& peer) {
    return failure(Code::bad_region, name_of(peer.id),
                   " has no open region with this descriptor: it is wrong, or the region is closed");
}

}  // namespace

/// An operation on a region of a peer's. It keeps the attachment, if it has one, from being detached.
class RmaOperations::RmaOp : public Op {
public:
    RmaOp(RmaOperations& operations, Attachment* to, const char* verb) noexcept
        : owner(operations), attachment(to), verb_(verb) {
        if (to != nullptr) ++to->users;
    }

    [[nodiscard]] std::string describe() const final { return concat(verb_, " a region of ", name_of(peer->id)); }
    // The owner of a region takes its memory back only by destroying it.
    Status on_refusal(const Status& /*reason*/) final { return region_destroyed_by(*peer); }

    void resume() final {
        if (is_write) keep_fences_up();
        if (!owner.ops_.has_passed(*this, device.after)) return;
        if (!attachment->is_granted) {
            attachment->waiting.push_back(*this);
        } else if (attachment->is_refused) {
            owner.ops_.finish(*this, descriptor_refused_by(*peer));
        } else {
            run();
        }
    }

    void on_end() override {
        let_fences_fall();
        if (attachment != nullptr) owner.attachments_.release(*attachment);
        // This comes last, so that its handler finds a region of one use detached.
        if (!failed() && notification) owner.notify_(*peer, *notification);
    }

    /// Continues the operation, which has its grant.
    virtual void run() {}

    void keep_fences_up() {
        if (!std::exchange(keeps_fences_up_, true)) Fences::begin_write(*peer);
    }
    void let_fences_fall() {
        if (std::exchange(keeps_fences_up_, false)) owner.fences_.end_write(*peer);
    }

    [[nodiscard]] TypedBuffer typed(Bytes segment) const {
        return owner.ops_.typed(segment, buffer.region, device.has_memory ? MemoryType::unknown : MemoryType::host);
    }

    RmaOperations& owner;
    Attachment* attachment;
    DeviceUse device;
    std::optional<PutNotification> notification;
    bool is_write = false;

private:
    bool keeps_fences_up_ = false;
    const char* verb_;
};

/// Ends with the target's answer, whose data goes to its buffer. It may also be the remote completion of a put, which
/// is then its child.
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
        const std::optional<PutNotification>& notify, DeviceUse use)
        : RmaOp(operations, &to, "a put to"), segments_(segments.begin(), segments.end()) {
        notification = notify;
        device = use;
        if (!copies) return;
        std::size_t size = 0;
        for (const PutSegment& segment : segments) size += segment.bytes.size();
        copy_.resize(size);
        std::byte* next = copy_.data();
        for (PutSegment& segment : segments_) {
            fail(operations.ops_.devices().copy(next, segment.bytes));
            segment.bytes = {std::exchange(next, next + segment.bytes.size()), segment.bytes.size()};
        }
        device.has_memory = false;
    }

    // Records are posted only as fast as they leave, so that a large put does not fill the backlog.
    void run() override {
        if (attachment->mapping && !failed()) write_to_mapping();
        for (; next_ < segments_.size() && !failed(); ++next_) {
            PutSegment& rest = segments_[next_];
            if (!is_within_segment_ && write_by_rma(rest)) continue;
            has_fragments_ = true;
            for (is_within_segment_ = true; !rest.bytes.empty() && !failed(); post_fragment(rest)) {
                if (Outbox::wants_more(*peer)) continue;
                owner.ops_.retry(*this);
                return;
            }
            is_within_segment_ = false;
        }
        owner.ops_.finish(*this);
    }

    // A record that follows RMA writes finds their data there, so the acknowledgement of its frame covers them too.
    // What the target has read itself needs none: its FIN has said that the data is there.
    void on_end() override {
        auto* const answered = dynamic_cast<Answered*>(parent);
        const bool is_confirmed = attachment->mapping || (!segments_.empty() && !has_fragments_ && !has_written_);
        if (!failed() && !is_confirmed && (answered != nullptr || (has_written_ && !notification))) {
            const wire::rma::Fence fence{answered != nullptr ? answered->id : 0};
            Item item = rma_item(wire::rma::fence, attachment->subject(), fence);
            item.more = notification || answered == nullptr;
            owner.outbox_.post(*peer, item, Origin::internal);
            if (answered != nullptr) answered->has_asked = true;
        }
        RmaOp::on_end();
    }

private:
    void write_to_mapping() {
        const auto rest = std::span(segments_).subspan(std::exchange(next_, segments_.size()));
        if (!device.has_memory) {
            put_mapped(*attachment, rest);
            return;
        }
        for (const auto [offset, bytes] : rest)
            fail(owner.ops_.devices().copy(attachment->mapping.get() + offset, bytes));
    }

    bool write_by_rma(const PutSegment& segment) {
        const TypedBuffer from = typed(segment.bytes);
        if (peer->path.rma.may_write && owner.rendezvous_.put(*this, attachment->memory, segment.offset, from))
            return has_written_ = true;
        return post_rts(segment, from);
    }

    bool post_rts(const PutSegment& segment, const TypedBuffer& from) {
        const bool has_device = from.is_on_device() || attachment->memory.address == Rts::on_device;
        if (!from.has_memory() || peer->is_dynamic() ||
            (!has_device && (peer->path.rma.may_write || !attachment->memory.has_address())))
            return false;
        const MemoryKind memory = has_device ? MemoryKind::device : MemoryKind::host;
        if (select_protocol(peer->path, {Use::put, from.size, memory, has_deadline()}) <= Protocol::eager_fragments)
            return false;
        auto& source = owner.ops_.start<Source>({.peer = peer, .parent = this, .buffer = from});
        const wire::rma::WriteRts record{{segment.offset}, owner.rendezvous_.expose(source)};
        owner.outbox_.post(*peer, rma_item(wire::rma::write_rts, attachment->subject(), record), Origin::internal);
        return true;
    }

    void post_fragment(PutSegment& rest) {
        Bytes data = rest.bytes.first(std::min(rest.bytes.size(), peer->path.eager_limit()));
        const wire::rma::WriteHeader header{rest.offset};
        rest = {rest.offset + data.size(), rest.bytes.subspan(data.size())};
        if (device.has_memory) fail(owner.ops_.devices().bring_to_host(data, copy_));
        if (failed()) return;
        Item item = rma_item(wire::rma::write, attachment->subject(), header, {&data, 1});
        item.more = !rest.bytes.empty() || next_ + 1 < segments_.size() ||
                    (children.empty() && (notification || parent != nullptr));
        owner.outbox_.post(*peer, item, Origin::internal);
    }

    std::vector<PutSegment> segments_;
    std::vector<std::byte> copy_;
    std::size_t next_ = 0;
    bool is_within_segment_ = false;
    bool has_fragments_ = false;
    bool has_written_ = false;  // by RMA
};

class RmaOperations::Get final : public RmaOp {
public:
    Get(RmaOperations& operations, Attachment& to, std::span<const GetSegment> segments, DeviceUse use)
        : RmaOp(operations, &to, "a get from"), segments_(segments.begin(), segments.end()) {
        device = use;
    }

    void run() override {
        if (attachment->mapping && !failed()) read_from_mapping();
        if (attachment->mapping) next_ = segments_.size();
        for (; next_ != segments_.size() && running_ != most_running && !failed(); ++running_)
            start(segments_[next_++]);
        if (next_ == segments_.size() || failed()) owner.ops_.finish(*this);
    }

    void on_child_end() override {
        if (--running_ == most_running / 2 && !finished) owner.ops_.schedule(*this);
    }

private:
    static constexpr std::size_t most_running = 512;  // segments

    void read_from_mapping() {
        if (!device.has_memory) {
            get_mapped(*attachment, segments_);
            return;
        }
        for (const auto [offset, memory] : segments_)
            fail(owner.ops_.devices().copy(memory.data(), {attachment->mapping.get() + offset, memory.size()}));
    }

    void start(const GetSegment& segment) {
        const TypedBuffer into = typed(segment.memory);
        if (owner.can_read_by_record(*peer, into, has_deadline())) {
            owner.start_read({.peer = peer, .parent = this, .buffer = into}, *attachment, segment.offset,
                             next_ != segments_.size());
        } else {
            owner.rendezvous_.get(*this, attachment->memory, segment.offset, into);
        }
    }

    std::vector<GetSegment> segments_;
    std::size_t next_ = 0;
    std::size_t running_ = 0;
};

/// Its buffer is for the previous value.
class RmaOperations::Atomic final : public Answered {
public:
    Atomic(RmaOperations& operations, Attachment& to, std::size_t offset, const AtomicWord& atomic,
           bool is_followed) noexcept
        : Answered(operations, &to, "an atomic on"), offset_(offset), atomic_(atomic), is_followed_(is_followed) {}

    void run() override {
        if (attachment->mapping && !failed()) {
            copy_at(buffer, 0, wire::bytes_of(apply_atomic(attachment->mapping.get() + offset_, atomic_)));
        } else if (is_followed_ && !failed()) {
            const wire::rma::Atomic record{{offset_, atomic_.operand}, atomic_.expected, id};
            has_asked = true;
            owner.outbox_.post(*peer, rma_item(wire::rma::atomic, attachment->subject(atomic_), record),
                               Origin::internal);
            let_fences_fall();
            return;
        } else if (!failed()) {
            owner.post_atomic(*attachment, offset_, atomic_, Origin::internal);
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
    for (const auto [offset, bytes] : segments) copy_to_region(attachment.mapping.get() + offset, bytes);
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
    Item item = rma_item(wire::rma::write, attachment.subject(), header, {&segment.bytes, 1});
    item.more = notification.has_value();
    item.reserve = notification ? BlockStore::footprint : 0;
    if (!outbox_.post(*attachment.peer, item, call)) return false;
    fences_.note_write(*attachment.peer);
    if (notification) notify_(*attachment.peer, *notification);
    return true;
}

bool RmaOperations::post_atomic(const Attachment& attachment, std::size_t offset, const AtomicWord& atomic,
                                Origin origin) {
    if (origin != Origin::internal) fences_.note_write(*attachment.peer);
    const wire::rma::Atomic record{{offset, atomic.operand}, atomic.expected};
    if (atomic.op == AtomicOp::compare_swap) {
        return outbox_.post(*attachment.peer, rma_item(wire::rma::atomic, attachment.subject(atomic), record), origin);
    }
    Item item = rma_item(wire::rma::atomics, attachment.subject(atomic), record.update);
    item.run.items = &statistics_.atomics;
    return outbox_.post(*attachment.peer, item, origin);
}

// Until it has its grant, an operation does not know whether the region is mapped.
void RmaOperations::begin_write(RmaOp& op, bool is_direct) {
    const Attachment& attachment = *op.attachment;
    const bool may_be_mapped =
        attachment.is_granted ? attachment.mapping != nullptr : Regions::is_allocated(attachment.descriptor);
    op.is_write = true;
    if (!fences_.hold(op, is_direct || may_be_mapped)) op.resume();
    ops_.resume_ready();  // starts any RMA now, not in the next turn
}

OpSpec RmaOperations::under_remote_completion(OpSpec spec, const Completion& remote_completion) {
    if (!Notifier::wanted(remote_completion)) return spec;
    OpSpec remote = spec;
    remote.completion = &remote_completion;
    remote.buffer = {};
    spec.parent = &ops_.start<Answered>(remote, *this, nullptr, "a put to");
    spec.charge = 0;
    return spec;
}

void RmaOperations::start_put(OpSpec spec, Attachment& attachment, std::span<const PutSegment> segments, bool copies,
                              const std::optional<PutNotification>& notification, const Completion& remote_completion,
                              DeviceUse device) {
    const Path& path = spec.peer->path;
    const auto is_written_by_rma = [&](const PutSegment& segment) {
        return path.rma.may_write && select_protocol(path, {Use::put, segment.bytes.size()}) == Protocol::rma;
    };
    spec = under_remote_completion(spec, remote_completion);
    begin_write(ops_.start<Put>(spec, *this, attachment, segments, copies, notification, device),
                std::ranges::any_of(segments, is_written_by_rma));
}

void RmaOperations::start_get(const OpSpec& spec, Attachment& attachment, std::span<const GetSegment> segments,
                              DeviceUse device) {
    ops_.start<Get>(spec, *this, attachment, segments, device).resume();
    ops_.resume_ready();
}

// A record would wait for credit, which the target may not give before its program has run some handlers.
bool RmaOperations::can_read_by_record(PeerState& peer, const TypedBuffer& into, bool has_deadline) {
    return into.size != 0 &&
           select_protocol(peer.path, {Use::get, into.size, into.kind, has_deadline}) == Protocol::eager &&
           outbox_.has_credit_for(peer, wire::record_size(sizeof(wire::rma::Read)));
}

void RmaOperations::start_read(const OpSpec& spec, Attachment& attachment, std::size_t offset, bool more) {
    auto& read = ops_.start<Answered>(spec, *this, &attachment, "a get from");
    read.has_asked = true;
    const wire::rma::Read record{read.id, offset, spec.buffer.size};
    Item item = rma_item(wire::rma::read, attachment.subject(), record);
    item.more = more;
    outbox_.post(*spec.peer, item, Origin::internal);
}

void RmaOperations::start_atomic(const OpSpec& spec, Attachment& attachment, std::size_t offset,
                                 const AtomicWord& atomic) {
    begin_write(ops_.start<Atomic>(spec, *this, attachment, offset, atomic, Notifier::wanted(*spec.completion)), false);
}

void RmaOperations::post_first_use(Answered& op, wire::Kind kind, std::uint32_t subject, wire::rma::FirstUse use,
                                   Bytes data) {
    attachments_.note_first_use(use.descriptor);
    if (kind != wire::rma::first_read) fences_.note_write(*op.peer);
    op.has_asked = true;
    use.access.op = op.id;
    outbox_.post(*op.peer, rma_item(kind, subject, use, {&data, 1}), Origin::internal);
}

void RmaOperations::start_first_put(const OpSpec& spec, const Descriptor& target, const PutSegment& segment,
                                    const std::optional<PutNotification>& notification,
                                    const Completion& remote_completion) {
    auto& put = ops_.start<Answered>(under_remote_completion(spec, remote_completion), *this, nullptr, "a put to");
    put.notification = notification;
    if (notification) put.keep_fences_up();
    post_first_use(put, wire::rma::first_write, 0, {target, {{segment.offset}}}, segment.bytes);
}

void RmaOperations::start_first_get(const OpSpec& spec, const Descriptor& source, std::size_t offset) {
    post_first_use(ops_.start<Answered>(spec, *this, nullptr, "a get from"), wire::rma::first_read, 0,
                   {source, {{offset, spec.buffer.size}}});
}

void RmaOperations::start_first_atomic(const OpSpec& spec, const Descriptor& target, std::size_t offset,
                                       const AtomicWord& atomic) {
    post_first_use(ops_.start<Answered>(spec, *this, nullptr, "an atomic on"), wire::rma::first_atomic,
                   Attachment::subject(0, atomic), {target, {{offset, atomic.operand}, atomic.expected}});
}

bool RmaOperations::on_answer(const PeerState& peer, const wire::rma::Answer& answer, Bytes data) {
    auto* const op = ops_.find<Answered>(answer.op, peer);
    if (op == nullptr || !op->has_asked) return false;
    if (answer.outcome != wire::rma::done) {
        ops_.finish(*op, answer.outcome == wire::rma::descriptor_refused ? descriptor_refused_by(peer)
                                                                         : region_destroyed_by(peer));
        return true;
    }
    if (data.size() < op->buffer.size) return false;
    ops_.write(*op, op->buffer, 0, data);
    ops_.finish(*op);
    return true;
}

}  // namespace weft::detail
