#include "protocol/one_sided.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

Status check_bounds(const Descriptor& descriptor, std::size_t offset, std::size_t size) {
    if (fits(offset, size, descriptor.size())) return {};
    return failure(Code::invalid_argument, size, " bytes at offset ", offset, " are out of bounds: the region of ",
                   name_of(descriptor.owner()), " has ", descriptor.size());
}

std::size_t total_size(std::span<const PutSegment> segments) noexcept {
    std::size_t size = 0;
    for (const PutSegment& segment : segments) size += segment.bytes.size();
    return size;
}

void copy_segments(Errand& errand, std::size_t size) {
    errand.copy.reserve(size);
    for (PutSegment& segment : errand.puts) {
        errand.copy.insert(errand.copy.end(), segment.bytes.begin(), segment.bytes.end());
        segment.bytes = Bytes(errand.copy).last(segment.bytes.size());
    }
}

}  // namespace

PeerState* OneSided::owner_of(const Descriptor& descriptor) {
    const Attachment* const attachment = errands_.attachments().find(descriptor);
    return attachment != nullptr ? attachment->peer : kit_.context.peers.find(Regions::home_of(descriptor));
}

Status OneSided::check(const Descriptor& descriptor, Rights needed, const Completion& completion, Origin origin) {
    const PeerState* const peer = owner_of(descriptor);
    if (peer == nullptr || Regions::secret_of(descriptor) == 0) {
        return failure(Code::bad_region, "the descriptor is empty, or its owner is neither of this job nor connected");
    }
    if (Status status = kit_.check_post(peer, peer->id, completion, origin); !status.done()) return status;
    if (!allows(descriptor.rights(), needed)) {
        const bool write = allows(needed, Rights::write) && !allows(descriptor.rights(), Rights::write);
        return failure(Code::invalid_argument, "the rights to the region of ", name_of(peer->id), " do not allow ",
                       write ? "writing" : "reading");
    }
    const Attachment* const attachment = errands_.attachments().find(descriptor);
    if (attachment != nullptr && attachment->revoked) {
        return failure(Code::bad_region, name_of(peer->id), " is closing this region");
    }
    return {};
}

bool OneSided::admit(Errand& draft, const Descriptor& descriptor, std::size_t bytes, Origin origin) {
    PeerState& peer = *owner_of(descriptor);
    if (!kit_.outbox.lets_begin(peer, origin) || !kit_.context.has_room(peer, origin, bytes)) return false;
    draft.charge = kit_.context.charge(peer, bytes);
    draft.attachment = errands_.attachments().find(descriptor);
    if (draft.attachment == nullptr) draft.attachment = &errands_.attachments().request(peer, descriptor);
    return true;
}

Status OneSided::attach(const Descriptor& descriptor, Request& request, Origin origin) {
    const Attachment* const attachment = errands_.attachments().find(descriptor);
    if (attachment != nullptr && attachment->granted) return {};
    if (Status status = check(descriptor, Rights::none, request, origin); !status.done()) return status;
    Errand draft;
    if (!admit(draft, descriptor, Errand::footprint, origin)) return Code::retry;
    draft.remote = Notifier(request);
    errands_.start(std::move(draft));
    return Code::pending;
}

Status OneSided::check_put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options,
                           const Roster* group, Origin origin) {
    if (Status status = check(target, Rights::write, options.completion, origin); !status.done()) return status;
    if (Status status = Notifier::check(options.remote_completion); !status.done()) return status;
    if (const Request* const request = Notifier::request_of(options.completion);
        request != nullptr && request == Notifier::request_of(options.remote_completion)) {
        return failure(Code::invalid_argument, "one request cannot follow both completions of a put");
    }
    if (group == nullptr) return failure(Code::invalid_argument, "the notification's group belongs to another worker");
    if (const Peer owner = owner_of(target)->id; kit_.context.find_member(*group, owner) == nullptr) {
        return kit_.context.no_member(owner);
    }
    for (const PutSegment& segment : segments) {
        if (Status status = check_bounds(target, segment.offset, segment.bytes.size()); !status.done()) return status;
        if (Status status = kit_.regions.check(options.region, segment.bytes); !status.done()) return status;
    }
    return kit_.regions.check(options.region, {});
}

Status OneSided::put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options,
                     const Roster* group, Origin origin) {
    if (Status status = check_put(target, segments, options, group, origin); !status.done()) return status;
    std::optional<Errand::Notice> notice;
    if (options.notify) notice = {subject_of(group->id, options.notify->message.id), options.notify->immediate};

    const bool remote = Notifier::wanted(options.remote_completion);
    if (const Attachment* const attachment = errands_.attachments().find(target);
        attachment != nullptr && attachment->usable() && !remote && segments.size() == 1 &&
        segments[0].bytes.size() <= Errands::pack_limit(*attachment->peer)) {
        return put_packed(*attachment, segments[0], options.completion, notice, origin);
    }

    const bool copy = !remote && !Notifier::wanted(options.completion);
    const std::size_t size = total_size(segments);
    // What goes in frames is sent a little at a time, so it is not charged in full.
    const std::size_t in_frames = std::min(size, Errands::pack_limit(*owner_of(target)));
    const std::size_t state = kit_.context.capped(Errand::footprint + segments.size_bytes() + (copy ? 0 : in_frames));
    if (Status status = kit_.context.check_copy(*owner_of(target), size, state + size, origin); copy && !status.done())
        return status;

    Errand draft{.kind = Errand::Kind::put, .notice = notice};
    if (!admit(draft, target, state + (copy ? size : 0), origin)) return Code::retry;
    draft.puts.assign(segments.begin(), segments.end());
    if (copy) {
        copy_segments(draft, size);
    } else {
        draft.region = Regions::use(options.region);
    }
    draft.local = Notifier(options.completion);
    draft.remote = Notifier(options.remote_completion);
    ++kit_.context.statistics.puts;
    errands_.start(std::move(draft));
    return copy ? Code::done : Code::pending;
}

Status OneSided::put_packed(const Attachment& attachment, const PutSegment& segment, const Completion& completion,
                            const std::optional<Errand::Notice>& notice, Origin origin) {
    const std::size_t notice_room = notice ? FrameStore::block_footprint : 0;
    if (!kit_.with_room(Notifier::footprint(completion) + notice_room, origin,
                        [&] { return errands_.post_write(attachment, segment, notice.has_value(), origin); })) {
        return Code::retry;
    }
    if (notice) errands_.post_notice(*attachment.peer, *notice);
    Notifier::end_at_once(completion, kit_.callbacks);
    ++kit_.context.statistics.puts;
    return {};
}

Status OneSided::get(const Descriptor& source, std::span<const GetSegment> segments, const GetOptions& options,
                     Origin origin) {
    if (Status status = check(source, Rights::read, options.completion, origin); !status.done()) return status;
    if (!Notifier::wanted(options.completion)) return Notifier::missing("a get");
    if (Status status = kit_.regions.check(options.region, {}); !status.done()) return status;
    for (const GetSegment& segment : segments) {
        if (Status status = check_bounds(source, segment.offset, segment.memory.size()); !status.done()) return status;
        if (Status status = kit_.regions.check(options.region, segment.memory); !status.done()) return status;
    }
    Errand draft{.kind = Errand::Kind::get};
    if (!admit(draft, source, kit_.context.capped(Errand::footprint + segments.size() * sizeof(Move)), origin)) {
        return Code::retry;
    }
    draft.gets.assign(segments.begin(), segments.end());
    draft.region = Regions::use(options.region);
    draft.remote = Notifier(options.completion);
    ++kit_.context.statistics.gets;
    errands_.start(std::move(draft));
    return Code::pending;
}

Status OneSided::atomic(const Descriptor& target, std::size_t offset, const AtomicWord& change, void* previous,
                        const Completion& completion, Origin origin) {
    const std::size_t size = size_of(change.word);
    const Rights needed = previous != nullptr ? Rights::read_write : Rights::write;
    if (Status status = check(target, needed, completion, origin); !status.done()) return status;
    if (Status status = check_bounds(target, offset, size); !status.done()) return status;
    if (!Regions::is_aligned(target, offset, size)) {
        return failure(Code::invalid_argument, "an atomic of ", size, " bytes at offset ", offset,
                       " is misaligned in the memory of ", name_of(target.owner()));
    }
    if (!is_defined(change.op, change.word)) {
        return failure(Code::invalid_argument, "atomic operation ", static_cast<int>(change.op),
                       " is not defined for this type. Doubles can only be added.");
    }
    const bool answered = Notifier::wanted(completion);
    if (previous != nullptr && !answered) return Notifier::missing("an atomic that fetches");

    if (const Attachment* const attachment = errands_.attachments().find(target);
        attachment != nullptr && attachment->usable() && !answered) {
        if (!errands_.post_change(*attachment, offset, change, origin)) return Code::retry;
    } else {
        Errand draft{.kind = Errand::Kind::atomic, .offset = offset, .change = change, .previous = previous};
        if (!admit(draft, target, Errand::footprint, origin)) return Code::retry;
        draft.remote = Notifier(completion);
        errands_.start(std::move(draft));
    }
    ++kit_.context.statistics.atomics;
    return answered ? Code::pending : Code::done;
}

}  // namespace weft::detail
