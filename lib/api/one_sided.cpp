#include <weft/worker.hpp>

#include "api/posting.hpp"

#include <utility>

// The public calls for regions and one-sided operations.
namespace weft {

using detail::Awaited;
using detail::CallbackScope;
using detail::Engine;
using detail::Notifier;
using detail::Origin;
using detail::WorkerCore;

namespace {

/// Repeats `post(one_sided, descriptor, origin)` until it is accepted. Outside handlers it first waits for the region's
/// owner to validate the descriptor, so that this call throws for a wrong one. The descriptor is taken by value because
/// handlers run meanwhile, and may move the caller's copy.
template <class Post>
void post_attached(WorkerCore& core, const Descriptor descriptor, Timeout timeout, Post post) {
    Request attached;
    detail::post_blocking(core, descriptor.owner(), detail::deadline_after(timeout),
                          [&](Engine& engine, Origin origin) -> Status {
                              if (origin == Origin::outside) {
                                  Status status = attached.status();
                                  if (status.done()) status = engine.one_sided().attach(descriptor, attached, origin);
                                  if (!status.done()) return status.failed() ? status : Code::retry;
                              }
                              return post(engine.one_sided(), descriptor, origin);
                          });
}

template <class Post>
Status try_post(WorkerCore& core, Timeout timeout, Post post) {
    return core.post_with_deadline(detail::deadline_after(timeout),
                                   [&](Engine& engine) { return post(engine.one_sided(), CallbackScope::origin()); });
}

}  // namespace

Region Worker::register_memory(std::span<std::byte> memory, const RegionOptions& options) {
    const auto lock = core_->guard();
    Region region;
    region.state_ = core_->engine().regions().open(memory, options.rights);
    region.core_ = core_;
    return region;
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
    if (state_ && !state_->closed) core_->close_from_destructor(*state_);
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
        if (!waits || !state_->closing) engine.regions().close(*state_, completion).throw_if_failed();
    });
    const std::shared_ptr<const detail::RegionState> state = state_;  // a handler may move this region
    const auto closed = [&] { return state->closed.load(); };
    if (waits && !closed()) detail::wait_on_worker(*core_, closed, detail::WaitKind::uninterruptible, Awaited::region);
}

void Worker::put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options) {
    const detail::Roster* const group = core_->group_to_notify(options);
    const auto post = [&](const PutOptions& chosen) {
        post_attached(*core_, target, options.timeout,
                      [&](detail::OneSided& one_sided, const Descriptor& region, Origin origin) {
                          return one_sided.put(region, segments, chosen, group, origin);
                      });
    };
    if (Notifier::wanted(options.completion) || Notifier::wanted(options.remote_completion) ||
        CallbackScope::origin() == Origin::handler) {
        post(options);
        return;
    }
    Request request;
    post({.completion = request, .notify = options.notify, .region = options.region});
    detail::finish(*core_, request, Awaited::put);
}

Status Worker::try_put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options) {
    return try_post(*core_, options.timeout, [&](detail::OneSided& one_sided, Origin origin) {
        return one_sided.put(target, segments, options, core_->group_to_notify(options), origin);
    });
}

void Worker::get(const Descriptor& source, std::span<const GetSegment> segments, const GetOptions& options) {
    detail::post_or_finish(
        *core_, "a get with no completion", Awaited::get, options.completion, [&](const Completion& chosen) {
            post_attached(*core_, source, options.timeout,
                          [&](detail::OneSided& one_sided, const Descriptor& region, Origin origin) {
                              return one_sided.get(region, segments, {chosen, options.region}, origin);
                          });
        });
}

Status Worker::try_get(const Descriptor& source, std::span<const GetSegment> segments, const GetOptions& options) {
    return try_post(*core_, options.timeout, [&](detail::OneSided& one_sided, Origin origin) {
        return one_sided.get(source, segments, options, origin);
    });
}

bool Worker::append_atomic(const Descriptor& target, std::size_t offset, const detail::AtomicWord& change) noexcept {
    return core_->is_private() && core_->engine().one_sided().append(target, offset, change);
}

void Worker::atomic_word(const Descriptor& target, std::size_t offset, const detail::AtomicWord& change, void* previous,
                         const Completion& completion, Timeout timeout) {
    const auto post = [&](const Completion& chosen) {
        post_attached(*core_, target, timeout,
                      [&](detail::OneSided& one_sided, const Descriptor& region, Origin origin) {
                          return one_sided.atomic(region, offset, change, previous, chosen, origin);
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
    if (previous == nullptr && !Notifier::wanted(completion) && append_atomic(target, offset, change)) return {};
    return try_post(*core_, timeout, [&](detail::OneSided& one_sided, Origin origin) {
        return one_sided.atomic(target, offset, change, previous, completion, origin);
    });
}

}  // namespace weft
