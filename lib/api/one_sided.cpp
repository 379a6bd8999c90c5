#include <weft/worker.hpp>

#include "api/posting.hpp"
#include "api/strided.hpp"

#include <utility>

// The public calls for regions and one-sided operations.
namespace weft {

using detail::Awaited;
using detail::CallbackScope;
using detail::Engine;
using detail::Notifier;
using detail::OneSided;
using detail::Origin;
using detail::Post;
using detail::WorkerCore;

namespace {

/// Calls `post(one_sided, call)` once.
template <class PostTo>
Status try_post(WorkerCore& core, const Post& call, PostTo post) {
    return core.post([&](Engine& engine) { return post(engine.modules().rma, call); });
}

// A handler's call that would wait elsewhere is refused here too, so that a program does not depend on where it runs.
[[gnu::always_inline]] inline bool ends_at_once(const Completion& completion) noexcept {
    return Notifier::wanted(completion) ? Notifier::needs_no_telling(completion)
                                        : CallbackScope::origin() == Origin::program;
}

/// The fast path for one segment with no options. If it returns false, it has done nothing.
[[gnu::always_inline]] inline bool put_mapped(WorkerCore& core, const Descriptor& target,
                                              std::span<const PutSegment> segments, const PutOptions& options,
                                              bool may_wait) {
    if (!core.is_private() || segments.size() != 1 || segments[0].bytes.empty() || options.notify ||
        options.region != nullptr || !Notifier::needs_no_telling(options.completion) ||
        Notifier::wanted(options.remote_completion) || !core.is_ready_on_host(segments[0].bytes, options))
        return false;
    const auto lock = core.lock_privately();
    const auto [offset, bytes] = segments[0];
    std::byte* const at = core.engine().modules().rma.find_mapped(target, offset, bytes.size(), Rights::write,
                                                                  &Statistics::puts, &Statistics::put_bytes);
    if (at == nullptr) return false;
    detail::copy_to_region(at, bytes);
    if (may_wait && core.has_calls() && !Notifier::wanted(options.completion) &&
        CallbackScope::origin() == Origin::program) [[unlikely]] {
        core.end_blocking_call(core.turns());
    }
    return true;
}

[[gnu::always_inline]] inline bool get_mapped(WorkerCore& core, const Descriptor& source,
                                              std::span<const GetSegment> segments, const GetOptions& options) {
    if (!core.is_private() || segments.size() != 1 || segments[0].memory.empty() || options.region != nullptr ||
        !ends_at_once(options.completion) || !core.is_ready_on_host(segments[0].memory, options))
        return false;
    const auto lock = core.lock_privately();
    const auto [offset, memory] = segments[0];
    const std::byte* const at = core.engine().modules().rma.find_mapped(source, offset, memory.size(), Rights::read,
                                                                        &Statistics::gets, &Statistics::get_bytes);
    if (at == nullptr) return false;
    std::memmove(memory.data(), at, memory.size());
    std::atomic_thread_fence(std::memory_order_acquire);
    if (!Notifier::wanted(options.completion)) core.turn_if_polling();
    return true;
}

[[gnu::always_inline]] inline bool can_store(WorkerCore& core, const void* previous) {
    return previous == nullptr || core.is_on_host({static_cast<const std::byte*>(previous), 1});
}

Status previous_on_device() {
    return detail::failure(Code::invalid_argument, "the previous value of an atomic cannot be stored on a GPU");
}

/// Repeats `post(one_sided, descriptor, call)` until it is accepted. The descriptor is a copy, since handlers run
/// meanwhile.
template <class PostTo>
void post_to_region(WorkerCore& core, const Descriptor descriptor, const Completion& completion, Timeout timeout,
                    PostTo post) {
    const detail::Instant deadline = detail::deadline_after(timeout);
    detail::post_blocking(core, descriptor.owner(), deadline, [&](Origin origin) {
        return try_post(core, {completion, origin, deadline.time_since_epoch()},
                        [&](OneSided& one_sided, const Post& call) { return post(one_sided, descriptor, call); });
    });
}

[[gnu::always_inline]] inline void put_segments(WorkerCore& core, const Descriptor& target,
                                                std::span<const PutSegment> segments, const PutOptions& options) {
    if (put_mapped(core, target, segments, options, true)) return;
    const detail::RankMap* const group = core.group_to_notify(options);
    const auto post = [&](const Completion& chosen) {
        post_to_region(core, target, chosen, options.timeout,
                       [&](OneSided& one_sided, const Descriptor& region, const Post& call) {
                           return one_sided.put(region, segments, options, group, call);
                       });
    };
    if (Notifier::wanted(options.remote_completion) || CallbackScope::origin() == Origin::handler) {
        post(options.completion);
    } else {
        detail::post_or_finish(core, "a put", Awaited::put, options.completion, post);
    }
}

[[gnu::always_inline]] inline void get_segments(WorkerCore& core, const Descriptor& source,
                                                std::span<const GetSegment> segments, const GetOptions& options) {
    if (get_mapped(core, source, segments, options)) return;
    const auto post = [&](const Completion& chosen) {
        post_to_region(core, source, chosen, options.timeout,
                       [&](OneSided& one_sided, const Descriptor& region, const Post& call) {
                           return one_sided.get(region, segments, options, call);
                       });
    };
    detail::post_or_finish(core, "a get with no completion", Awaited::get, options.completion, post);
}

}  // namespace

Region Worker::register_memory(std::span<std::byte> memory, const RegionOptions& options) {
    const auto lock = core_->guard();
    Region region;
    region.state_ = core_->engine().modules().rma.regions.open(memory, options.rights);
    region.state_->is_polled = options.is_polled;
    region.core_ = core_;
    return region;
}

Region Worker::allocate_memory(std::size_t size, const RegionOptions& options) {
    const auto lock = core_->guard();
    Region region;
    region.state_ = core_->engine().modules().rma.regions.allocate(size, options.rights);
    region.state_->is_polled = options.is_polled;
    region.core_ = core_;
    return region;
}

// A get of nothing checks the descriptor, and attaches to the region.
std::shared_ptr<std::byte> Worker::map(const Descriptor& region) {
    get(region, {});
    const auto lock = core_->guard();
    return core_->engine().modules().rma.mapping_of(region);
}

Descriptor Worker::descriptor_of(Peer owner, const RemoteKey& key) const {
    const auto lock = core_->guard();
    detail::PeerTable& peers = core_->engine().peers();
    const detail::PeerState* const peer = peers.find(owner);
    if (peer == nullptr) {
        const Status absent = peers.not_found(owner);
        detail::fail(absent.code(), absent.message());
    }
    return detail::Regions::descriptor_of(peers.global_id_of(*peer), key);
}

Region& Region::operator=(Region&& other) noexcept {
    if (this != &other) {
        const Region old(std::move(*this));
        state_ = std::move(other.state_);
        core_ = other.core_;
    }
    return *this;
}

Region::~Region() {
    if (state_ && !state_->closed && !core_->is_forked_copy()) core_->close_from_destructor(*state_);
}

std::span<std::byte> Region::memory() const noexcept {
    return state_ ? state_->memory : std::span<std::byte>();
}

Descriptor Region::descriptor() const noexcept {
    return state_ ? state_->descriptor : Descriptor();
}

void Region::close(const Completion& completion) {
    const bool waits = !Notifier::wanted(completion);
    if (!state_ || state_->closed) {
        if (waits) return;
        detail::fail(Code::bad_region, "the region is already closed");
    }
    core_->use([&](Engine& engine) {
        if (waits && (state_->uses != 0 || state_->closing))
            CallbackScope::forbid("closing a region in use with no completion");
        if (!waits || !state_->closing) engine.modules().rma.regions.close(*state_, completion).throw_if_failed();
    });
    const std::shared_ptr<const detail::RegionState> state = state_;  // a handler may move this region
    const auto closed = [&] { return state->closed.load(); };
    if (waits && !closed()) detail::wait_on_worker(*core_, closed, detail::WaitKind::uninterruptible, Awaited::region);
}

void Worker::put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options) {
    if (!detail::is_strided(options)) [[likely]] {
        put_segments(*core_, target, segments, options);
        return;
    }
    detail::post_strided(target, segments, options, [&](const auto& list, const PutOptions& rest) {
        put_segments(*core_, target, list, rest);
        return Status();
    }).throw_if_failed();
}

Status Worker::try_put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options) {
    const auto post = [&](std::span<const PutSegment> list, const PutOptions& rest) -> Status {
        if (put_mapped(*core_, target, list, rest, false)) return {};
        return try_post(*core_, detail::make_post(rest.completion, rest.timeout),
                        [&](OneSided& one_sided, const Post& call) {
                            return one_sided.put(target, list, rest, core_->group_to_notify(rest), call);
                        });
    };
    return detail::is_strided(options) ? detail::post_strided(target, segments, options, post)
                                       : post(segments, options);
}

void Worker::get(const Descriptor& source, std::span<const GetSegment> segments, const GetOptions& options) {
    if (!detail::is_strided(options)) [[likely]] {
        get_segments(*core_, source, segments, options);
        return;
    }
    detail::post_strided(source, segments, options, [&](const auto& list, const GetOptions& rest) {
        get_segments(*core_, source, list, rest);
        return Status();
    }).throw_if_failed();
}

Status Worker::try_get(const Descriptor& source, std::span<const GetSegment> segments, const GetOptions& options) {
    const auto post = [&](std::span<const GetSegment> list, const GetOptions& rest) {
        return try_post(*core_, detail::make_post(rest.completion, rest.timeout),
                        [&](OneSided& one_sided, const Post& call) { return one_sided.get(source, list, rest, call); });
    };
    return detail::is_strided(options) ? detail::post_strided(source, segments, options, post)
                                       : post(segments, options);
}

void Worker::fence() {
    core_->use([](Engine& engine) { engine.modules().rma.fences.post(); });
}

bool Worker::append_atomic(const Descriptor& target, std::size_t offset, const detail::AtomicWord& change) noexcept {
    if (!core_->is_private()) return false;
    const auto lock = core_->lock_privately();
    return core_->engine().modules().rma.append_atomic(target, offset, change);
}

void Worker::atomic_word(const Descriptor& target, std::size_t offset, const detail::AtomicWord& change, void* previous,
                         const Completion& completion, Timeout timeout) {
    if (!can_store(*core_, previous)) previous_on_device().throw_if_failed();
    if (core_->is_private() && ends_at_once(completion)) {
        const auto lock = core_->lock_privately();
        if (core_->engine().modules().rma.apply_mapped(target, offset, change, previous)) {
            if (previous != nullptr && !Notifier::wanted(completion)) core_->turn_if_polling();
            return;
        }
    }
    const auto post = [&](const Completion& chosen) {
        post_to_region(*core_, target, chosen, timeout,
                       [&](OneSided& one_sided, const Descriptor& region, const Post& call) {
                           return one_sided.atomic(region, offset, change, previous, call);
                       });
    };
    if (previous == nullptr) {
        post(completion);
    } else {
        detail::post_or_finish(*core_, "an atomic that fetches with no completion", Awaited::atomic, completion, post);
    }
}

Status Worker::try_atomic_word(const Descriptor& target, std::size_t offset, const detail::AtomicWord& change,
                               void* previous, const Completion& completion, Timeout timeout) {
    if (!can_store(*core_, previous)) return previous_on_device();
    if (previous == nullptr && !Notifier::wanted(completion) && append_atomic(target, offset, change)) return {};
    return try_post(*core_, detail::make_post(completion, timeout), [&](OneSided& one_sided, const Post& call) {
        return one_sided.atomic(target, offset, change, previous, call);
    });
}

}  // namespace weft
