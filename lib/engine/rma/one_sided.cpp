#include "engine/rma/one_sided.hpp"

#include "base/extents.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace weft::detail {
namespace {

Status check_bounds(const Descriptor& descriptor, std::size_t offset, std::size_t size) {
    if (fits(offset, size, descriptor.size())) return {};
    return failure(Code::invalid_argument, size, " bytes at offset ", offset, " are out of bounds: the region of ",
                   name_of(descriptor.owner()), " has ", descriptor.size());
}

void store_previous(void* previous, std::uint64_t bits, std::size_t size) noexcept {
    if (previous == nullptr) return;
    size == sizeof(bits) ? std::memcpy(previous, &bits, sizeof(bits))
                         : std::memcpy(previous, &bits, sizeof(std::uint32_t));
}

/// The segments of a put or get are elsewhere. Its buffer only keeps their region from closing.
TypedBuffer hold_on(const Region* region) noexcept {
    return TypedBuffer::to_read({}, RegionAccess::state_of(region));
}

}  // namespace

OneSided::OneSided(ModuleTable& table, Transport& transport, PeerTable& peers, Ops& ops, const Backlog& backlog,
                   ErrorQueue& errors, Channel& channel, Rendezvous& rendezvous, Statistics& statistics,
                   RmaOperations::Notify notify)
    : Module(table, wire::rma::module, wire::rma::label_of),
      regions(transport, peers, ops, errors, channel.control, rendezvous),
      fences(ops, channel.outbox),
      peers_(peers),
      ops_(ops),
      backlog_(backlog),
      outbox_(channel.outbox),
      control_(channel.control),
      departures_(channel.departures),
      statistics_(statistics),
      attachments_(channel.outbox, regions),
      operations_(ops, channel.outbox, rendezvous, attachments_, fences, statistics, std::move(notify)),
      batch_services_{ops, channel.outbox, rendezvous, attachments_, fences} {}

bool OneSided::on_control(const Received& received) {
    using namespace wire::rma;
    const PeerState& peer = received.peer;
    switch (received.kind()) {
        case attached:
            return received.decode<Attached>(
                [&](const Attached& item) { return attachments_.on_attached(peer, item); });
        case wire::rma::revoke:
            return received.decode<Revoke>([&](const Revoke& item) {
                attachments_.on_revoke(peer, item);
                return true;
            });
        case answer:
            return received.decode_with_data<Answer>([&](const Answer& item, Bytes data) {
                auto* const asked = ops_.find<FetchBatch>(item.op, peer);
                return asked != nullptr ? asked->on_answer(item, data) : operations_.on_answer(peer, item, data);
            });
        default: return false;
    }
}

PeerState* OneSided::owner_of(const Descriptor& descriptor) {
    const Attachment* const attachment = attachments_.find(descriptor);
    return attachment != nullptr ? attachment->peer : peers_.find(Regions::owner_of(descriptor));
}

Status OneSided::check(const Descriptor& descriptor, Rights needed, const Post& call) {
    const PeerState* const peer = owner_of(descriptor);
    if (peer == nullptr || Regions::secret_of(descriptor) == 0) {
        return failure(Code::bad_region, "the descriptor is empty, or its owner is neither of this job nor connected");
    }
    if (Status status = peers_.check_post(peer, peer->id, call.origin); !status.done()) return status;
    if (Status status = Notifier::check(call.completion); !status.done()) return status;
    if (!allows(descriptor.rights(), needed)) {
        const bool write = allows(needed, Rights::write) && !allows(descriptor.rights(), Rights::write);
        return failure(Code::invalid_argument, "the rights to the region of ", name_of(peer->id), " do not allow ",
                       write ? "writing" : "reading");
    }
    const Attachment* const attachment = attachments_.find(descriptor);
    if (attachment != nullptr && attachment->is_revoked && !attachment->is_refused) {
        return failure(Code::bad_region, name_of(peer->id), " is closing this region");
    }
    return {};
}

bool OneSided::is_small_first_use(const PeerState& owner, const Descriptor& descriptor, std::size_t size) noexcept {
    return size <= packed_put_limit && size + sizeof(wire::rma::FirstUse) <= owner.path.eager_limit() &&
           Fences::allow_record(owner) && attachments_.is_new(descriptor);
}

const Attachment* OneSided::admit_mapped(const Descriptor& descriptor, const Post& call, std::size_t more) {
    const Attachment* const attachment = attachments_.find(descriptor);
    if (attachment == nullptr || !attachment->mapping || !Fences::allow_direct(*attachment->peer)) return nullptr;
    const std::size_t bytes = more + Notifier::footprint(call.completion);
    return bytes == 0 || outbox_.admits(*attachment->peer, call.origin, bytes) ? attachment : nullptr;
}

bool OneSided::apply_mapped(const Descriptor& target, std::size_t offset, const AtomicWord& atomic,
                            void* previous) noexcept {
    const std::size_t size = size_of(atomic.word);
    if (!Regions::is_aligned(target, offset, size) || !is_defined(atomic.op, atomic.word)) return false;
    std::byte* const at = find_mapped(target, offset, size, previous != nullptr ? Rights::read_write : Rights::write,
                                      &Statistics::atomics);
    if (at == nullptr) return false;
    store_previous(previous, apply_atomic(at, atomic), size);
    return true;
}

// Segments are copied in no particular order, and a large one a part at a time.
template <class Segment, class Local>
Status OneSided::check_overlap(const Descriptor& remote, std::span<const Segment> segments, Local local_of, Use use) {
    const PeerState& owner = *owner_of(remote);
    const bool is_own = owner.index == peers_.self();
    if (segments.size() <= 1 &&
        (!is_own || segments.empty() || local_of(segments[0]).size() <= owner.path.eager_limit())) {
        return {};
    }
    const std::uintptr_t base = is_own ? regions.address_of(remote) : 0;
    const auto here = [&](const Segment& segment) { return Extent::of(local_of(segment)); };
    const auto there = [&](const Segment& segment) { return Extent{base + segment.offset, local_of(segment).size()}; };
    const Extents written(segments,
                          [&](const Segment& segment) { return use == Use::put ? there(segment) : here(segment); });
    const auto reads_written = [&](const Segment& segment) {
        return here(segment).begin != there(segment).begin &&
               written.overlap(use == Use::put ? here(segment) : there(segment));
    };
    if (written.are_disjoint() && (base == 0 || std::ranges::none_of(segments, reads_written))) return {};
    return failure(Code::invalid_argument, "what a ", use == Use::put ? "put" : "get",
                   " writes overlaps what it also writes or reads, so its result would depend on timing");
}

template <class Segment, class Options, class Local>
DeviceUse OneSided::device_use(std::span<const Segment> segments, const Options& options, Local local_of) {
    return {ops_.devices().holds_any(segments | std::views::transform(local_of), options.memory), options.after};
}

Status OneSided::check_put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options,
                           const RankMap* group, const Post& call) {
    if (Status status = check(target, Rights::write, call); !status.done()) return status;
    if (Status status = Notifier::check(options.remote_completion); !status.done()) return status;
    if (const Request* const request = Notifier::request_of(call.completion);
        request != nullptr && request == Notifier::request_of(options.remote_completion)) {
        return failure(Code::invalid_argument, "one request cannot follow both completions of a put");
    }
    if (group == nullptr) return failure(Code::invalid_argument, "the notification's group belongs to another worker");
    if (options.after != nullptr && !call.is_followed() && !Notifier::wanted(options.remote_completion))
        return Notifier::missing("a put that waits for an event");
    if (const Peer owner = owner_of(target)->id; peers_.find(*group, owner) == nullptr) return peers_.not_found(owner);
    for (const PutSegment& segment : segments) {
        if (Status status = check_bounds(target, segment.offset, segment.bytes.size()); !status.done()) return status;
        if (Status status = ops_.check_region(options.region, segment.bytes); !status.done()) return status;
    }
    if (Status status = ops_.check_region(options.region, {}); !status.done()) return status;
    return check_overlap(target, segments, [](const PutSegment& segment) { return segment.bytes; }, Use::put);
}

Status OneSided::put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options,
                     const RankMap* group, const Post& call) {
    if (Status status = check_put(target, segments, options, group, call); !status.done()) return status;
    std::size_t size = 0;
    for (const PutSegment& segment : segments) size += segment.bytes.size();
    Status status = post_put(target, segments, size, options, *group, call);
    if (status.accepted()) {
        ++statistics_.puts;
        statistics_.put_bytes += size;
    }
    return status;
}

Status OneSided::post_put(const Descriptor& target, std::span<const PutSegment> segments, std::size_t size,
                          const PutOptions& options, const RankMap& group, const Post& call) {
    std::optional<PutNotification> notification;
    PeerState& owner = *owner_of(target);
    if (options.notify)
        notification = {subject_of(group.id_at(owner.index), options.notify->message.id), options.notify->immediate};
    const std::size_t afterwards =
        (notification ? BlockStore::footprint : 0) + Notifier::footprint(options.remote_completion);
    const DeviceUse device = device_use(segments, options, &PutSegment::bytes);
    if (const Attachment* const mapped = device.is_any() ? nullptr : admit_mapped(target, call, afterwards)) {
        RmaOperations::put_mapped(*mapped, segments);
        end_mapped_put(owner, notification, options.remote_completion, call);
        return {};
    }

    const bool has_remote = Notifier::wanted(options.remote_completion);
    const bool is_eager = select_protocol(owner.path, {Use::put, size}) == Protocol::eager && !device.is_any();
    if (const Attachment* const attachment = attachments_.find(target);
        attachment != nullptr && attachment->is_usable() && !attachment->mapping && !has_remote &&
        segments.size() == 1 && is_eager && Fences::allow_record(owner)) {
        if (!operations_.post_small_put(*attachment, segments[0], notification, call)) return Code::retry;
        departures_.complete_copied(owner, call);
        return {};
    }

    // Data that goes in frames is sent a little at a time, so only the start of it is charged.
    constexpr std::size_t charged_data = 4096;
    const bool copies = !has_remote && !call.is_followed();
    const std::size_t state = (has_remote ? 2 : 1) * Ops::footprint + segments.size_bytes();
    const std::size_t charge =
        copies ? backlog_.capped(state) + size : backlog_.capped(state + std::min(size, charged_data));
    if (Status status = backlog_.check_copy(owner, call.origin, size, charge); copies && !status.done()) return status;
    if (!outbox_.admits(owner, call.origin, charge)) return Code::retry;

    OpSpec spec = call.spec(&owner, Scope::flush, charge);
    spec.deadline = copies ? never : call.deadline;
    spec.buffer = hold_on(copies ? nullptr : options.region);
    spec.reports_failure = copies;
    const bool begins_burst = !outbox_.is_packing(owner);
    if (segments.size() == 1 && !device.is_any() && is_small_first_use(owner, target, size)) {
        operations_.start_first_put(spec, target, segments[0], notification, options.remote_completion);
    } else {
        operations_.start_put(spec, attachments_.find_or_request(owner, target), segments, copies, notification,
                              options.remote_completion, device);
    }
    if (begins_burst) outbox_.push(owner);  // its last record too
    return copies ? Code::done : Code::pending;
}

void OneSided::end_mapped_put(PeerState& owner, const std::optional<PutNotification>& notification,
                              const Completion& remote_completion, const Post& call) {
    if (notification) operations_.notify(owner, *notification);
    for (const Completion* const completion : {&call.completion, &remote_completion}) {
        notification ? departures_.complete_copied(owner, {*completion, call.origin, call.deadline})
                     : ops_.complete_at_once(*completion);
    }
}

Status OneSided::get(const Descriptor& source, std::span<const GetSegment> segments, const GetOptions& options,
                     const Post& call) {
    const Region* const region = options.region;
    const DeviceUse device = device_use(segments, options, &GetSegment::memory);
    if (segments.size() == 1 && region == nullptr && call.deadline == never && !device.is_any() &&
        append_get(source, segments[0], call.completion))
        return Code::pending;
    if (Status status = check(source, Rights::read, call); !status.done()) return status;
    if (!call.is_followed()) return Notifier::missing("a get");
    if (Status status = ops_.check_region(region, {}); !status.done()) return status;
    for (const GetSegment& segment : segments) {
        if (Status status = check_bounds(source, segment.offset, segment.memory.size()); !status.done()) return status;
        if (Status status = ops_.check_region(region, segment.memory); !status.done()) return status;
    }
    const auto memory_of = [](const GetSegment& segment) { return segment.memory; };
    if (Status status = check_overlap(source, segments, memory_of, Use::get); !status.done()) return status;
    Status status = post_get(source, segments, region, call, device);
    if (status.accepted()) {
        ++statistics_.gets;
        for (const GetSegment& segment : segments) statistics_.get_bytes += segment.memory.size();
    }
    return status;
}

Attachment* OneSided::find_for_records(const Descriptor& descriptor) noexcept {
    Attachment* const attachment = attachments_.find(descriptor);
    return attachment != nullptr && attachment->is_usable() && !attachment->mapping ? attachment : nullptr;
}

// A batch is charged as a full one, so a burst that is spread thinly over many peers does better without.
bool OneSided::suits_batch(const PeerState& owner, const Post& call) const noexcept {
    return Notifier::is_counter(call.completion) && call.deadline == never && call.origin == Origin::program &&
           !owner.is_dynamic() && outbox_.is_packing(owner) && !backlog_.is_fuller_than(3, 4);
}

Status OneSided::start_batch(Attachment& attachment, const wire::rma::Update& first, std::span<std::byte> result,
                             const AtomicWord* atomic, const Post& call) {
    PeerState& owner = *attachment.peer;
    const std::size_t charge = backlog_.capped(FetchBatch::footprint(owner.path, result.size()));
    if (!outbox_.admits(owner, call.origin, charge)) return Code::retry;
    auto& batch = ops_.start<FetchBatch>(call.spec(&owner, Scope::flush, charge), batch_services_, attachment,
                                         result.size(), atomic);
    batch.open();
    batch.add(first, result.data());
    return Code::pending;
}

Status OneSided::post_read(Attachment& attachment, std::size_t offset, const TypedBuffer& into, const Post& call) {
    PeerState& owner = *attachment.peer;
    if (attachment.gets == nullptr && into.region == nullptr && suits_batch(owner, call) &&
        outbox_.has_credit_for(owner, FetchBatch::largest_record))
        return start_batch(attachment, {offset}, {into.data, into.size}, nullptr, call);
    const std::size_t charge = backlog_.capped(Ops::footprint + into.size);  // the answer may wait at the owner
    if (!outbox_.admits(owner, call.origin, charge)) return Code::retry;
    OpSpec spec = call.spec(&owner, Scope::flush, charge);
    spec.buffer = into;
    operations_.start_read(spec, attachment, offset);
    return Code::pending;
}

Status OneSided::post_get(const Descriptor& source, std::span<const GetSegment> segments, const Region* region,
                          const Post& call, DeviceUse device) {
    const bool is_simple = segments.size() == 1 && !device.is_any();
    if (const Attachment* const mapped = device.is_any() ? nullptr : admit_mapped(source, call)) {
        RmaOperations::get_mapped(*mapped, segments);
        ops_.complete_at_once(call.completion);
        return {};
    }

    PeerState& owner = *owner_of(source);
    if (Attachment* const known = is_simple ? find_for_records(source) : nullptr) {
        const TypedBuffer into = TypedBuffer::to_write(segments[0].memory, RegionAccess::state_of(region));
        if (operations_.can_read_by_record(owner, into, call.deadline != never))
            return post_read(*known, segments[0].offset, into, call);
    }
    const bool is_one_record =
        is_simple && owner.path.packs_gets && is_small_first_use(owner, source, segments[0].memory.size());
    const std::size_t answer = is_one_record ? segments[0].memory.size() : 0;  // which may have to wait at the owner
    const std::size_t charge = backlog_.capped((1 + segments.size()) * Ops::footprint + answer);
    if (!outbox_.admits(owner, call.origin, charge)) return Code::retry;

    OpSpec spec = call.spec(&owner, Scope::flush, charge);
    if (is_one_record) {
        spec.buffer = TypedBuffer::to_write(segments[0].memory, RegionAccess::state_of(region));
        operations_.start_first_get(spec, source, segments[0].offset);
    } else {
        spec.buffer = hold_on(region);
        const bool begins_burst = !outbox_.is_packing(owner);
        operations_.start_get(spec, attachments_.find_or_request(owner, source), segments, device);
        if (begins_burst) outbox_.push(owner);
        control_.push();  // any CTS
    }
    return Code::pending;
}

Status OneSided::atomic(const Descriptor& target, std::size_t offset, const AtomicWord& atomic, void* previous,
                        const Post& call) {
    if (call.deadline == never && append_fetch(target, offset, atomic, previous, call.completion)) return Code::pending;
    const std::size_t size = size_of(atomic.word);
    const Rights needed = previous != nullptr ? Rights::read_write : Rights::write;
    if (Status status = check(target, needed, call); !status.done()) return status;
    if (Status status = check_bounds(target, offset, size); !status.done()) return status;
    if (Regions::is_on_device(target)) {
        return failure(Code::invalid_argument, "the region of ", name_of(target.owner()),
                       " is in a GPU's memory, which takes no atomics");
    }
    if (!Regions::is_aligned(target, offset, size)) {
        return failure(Code::invalid_argument, "an atomic of ", size, " bytes at offset ", offset,
                       " is misaligned in the memory of ", name_of(target.owner()));
    }
    if (!is_defined(atomic.op, atomic.word)) {
        return failure(Code::invalid_argument, "atomic operation ", static_cast<int>(atomic.op),
                       " is not defined for this type. Doubles can only be added.");
    }
    if (previous != nullptr && !call.is_followed()) return Notifier::missing("an atomic that fetches");

    if (const Attachment* const mapped = admit_mapped(target, call)) {
        store_previous(previous, apply_atomic(mapped->mapping.get() + offset, atomic), size);
        ops_.complete_at_once(call.completion);
        ++statistics_.atomics;
        return {};
    }
    Status status = post_atomic(target, offset, atomic, previous, call);
    if (status.accepted()) ++statistics_.atomics;
    return status;
}

Status OneSided::post_atomic(const Descriptor& target, std::size_t offset, const AtomicWord& atomic, void* previous,
                             const Post& call) {
    PeerState& owner = *owner_of(target);
    const std::span result(static_cast<std::byte*>(previous), previous != nullptr ? size_of(atomic.word) : 0);
    Attachment* const known = find_for_records(target);
    const bool follows_batch = known != nullptr && known->fetches != nullptr;
    if (follows_batch) known->fetches->send();  // atomics are applied in the order posted
    if (known != nullptr && Fences::allow_record(owner)) {
        if (!call.is_followed())
            return operations_.post_atomic(*known, offset, atomic, call.origin) ? Code::done : Code::retry;
        if (previous != nullptr && atomic.op != AtomicOp::compare_swap && !follows_batch && suits_batch(owner, call))
            return start_batch(*known, {offset, atomic.operand}, result, &atomic, call);
    }
    if (!outbox_.admits(owner, call.origin, Ops::footprint)) return Code::retry;
    OpSpec spec = call.spec(&owner, Scope::flush, Ops::footprint);
    if (previous != nullptr) spec.buffer = TypedBuffer::to_write(result);
    spec.reports_failure = !call.is_followed();
    if (is_small_first_use(owner, target, size_of(atomic.word))) {
        operations_.start_first_atomic(spec, target, offset, atomic);
    } else {
        operations_.start_atomic(spec, attachments_.find_or_request(owner, target), offset, atomic);
    }
    return call.is_followed() ? Code::pending : Code::done;
}

}  // namespace weft::detail
