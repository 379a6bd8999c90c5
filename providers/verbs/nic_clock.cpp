#include "verbs/nic_clock.hpp"

#include "base/text.hpp"
#include "verbs/handles.hpp"

#if WEFT_HAVE_MLX5
#include <infiniband/mlx5dv.h>
#endif

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <thread>
#include <utility>

namespace weft::detail::verbs {
namespace {

constexpr std::int64_t ns_per_ms = 1'000'000;

int read_counter(ibv_context* context, std::uint64_t& ticks) noexcept {
    ibv_values_ex values{};
    values.comp_mask = IBV_VALUES_MASK_RAW_CLOCK;
    if (const int error = ibv_query_rt_values_ex(context, &values); error != 0) return error;
    if ((values.comp_mask & IBV_VALUES_MASK_RAW_CLOCK) == 0) return EOPNOTSUPP;
    ticks = static_cast<std::uint64_t>(values.raw_clock.tv_nsec);  // the whole counter, in spite of the name
    return 0;
}

/// An mlx5 adapter in real-time mode still stamps with its free-running counter when asked for raw stamps. One that
/// cannot says so only by refusing the queue pair.
int try_stamped_queue_pair(ibv_context* context) {
    const Handle<ibv_pd> domain(ibv_alloc_pd(context));
    if (!domain) return errno;

    ibv_cq_init_attr_ex stamped{};
    stamped.cqe = 2;
    stamped.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP;
    ibv_cq_ex* const extended = ibv_create_cq_ex(context, &stamped);
    if (extended == nullptr) return errno;
    const Handle<ibv_cq> queue(ibv_cq_ex_to_cq(extended));

    ibv_qp_init_attr smallest{};
    smallest.send_cq = queue.get();
    smallest.recv_cq = queue.get();
    smallest.cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1, .max_inline_data = 0};
    smallest.qp_type = IBV_QPT_RC;
    const Handle<ibv_qp> pair(ibv_create_qp(domain.get(), &smallest));
    return pair ? 0 : errno;
}

std::string adapter_name(ibv_context* context) {
    return printable(ibv_get_device_name(context->device));
}

}  // namespace

std::string NicClock::why_absent(ibv_context* context) {
    const std::string name = adapter_name(context);
    ibv_device_attr_ex device{};
    if (const int error = ibv_query_device_ex(context, nullptr, &device); error != 0) {
        return concat(name, " does not say whether it has a clock (", describe_errno(error), ")");
    }
    if (device.hca_core_clock == 0 || device.completion_timestamp_mask == 0) {
        return concat(name, " takes no completion timestamps");
    }
    std::uint64_t ticks = 0;
    if (const int error = read_counter(context, ticks); error != 0) {
        return concat(name, " does not let its clock be read (", describe_errno(error), ")",
                      sysconf(_SC_PAGESIZE) > 4096 ? ", as mlx5 does not with pages of over 4 KiB" : "");
    }
    if (const int error = try_stamped_queue_pair(context); error != 0) {
        return concat(name, " refuses a queue pair with raw completion timestamps (", describe_errno(error), ")");
    }
    return {};
}

NicClock::NicClock(ibv_context* context) : context_(context) {
    ibv_device_attr_ex device{};
    note(ibv_query_device_ex(context, nullptr, &device));
    mask_ = device.completion_timestamp_mask;
    kilohertz_ = device.hca_core_clock;
    note(mask_ == 0 || kilohertz_ == 0 ? EOPNOTSUPP : read_counter(context, anchor_));
    take_fault().throw_if_failed();

    unwrapped_anchor_ = anchor_ & mask_;
    anchored_at_ = HostClock::now();
    const Wide eighth_of_turn = Wide{mask_} * ns_per_ms / kilohertz_ / 8;
    anchor_life_ = Time(static_cast<Time::rep>(std::min(eighth_of_turn, Wide{60'000} * ns_per_ms)));

    // Any other error means that this device or kernel has no clock information.
    const int error = follow_kernel();
    if (error == EBUSY) note(error);
    take_fault().throw_if_failed();
}

Time NicClock::now() noexcept {
    const int stale = steering_ ? follow_kernel() : follow_counter();
    std::uint64_t ticks = anchor_;
    const int unread = read_counter(context_, ticks);
    note(stale != 0 ? stale : unread);
    return to_time(ticks);
}

// The kernel's page is read for every batch. That takes a few loads, follows each step of PTP at once, and needs no
// trust in `max_clock_info_update_nsec`, which the kernel fills with a number of jiffies.
void NicClock::keep_fresh() noexcept {
    note(steering_ ? follow_kernel() : follow_counter());
}

// Not `mlx5dv_ts_to_ns`, whose 41-bit difference and 64-bit product both overflow for a completion that waited long.
Time NicClock::to_time(std::uint64_t ticks) const noexcept {
    Wide since = (ticks - anchor_) & mask_;
    if (since > Wide{mask_} / 2) since -= Wide{mask_} + 1;
    const Wide time =
        steering_ ? steering_->nanoseconds + ((since * steering_->mult + steering_->fraction) >> steering_->shift)
                  : (unwrapped_anchor_ + since) * ns_per_ms / kilohertz_;
    return Time(static_cast<Time::rep>(time));
}

Status NicClock::take_fault() {
    if (unreported_ == 0) [[likely]] {
        return {};
    }
    return failure(Code::transport_error, "the clock of ", adapter_name(context_), " cannot be read (",
                   describe_errno(std::exchange(unreported_, 0)),
                   "), so its timestamps cannot be trusted. Look for the driver's reason in the kernel's log.");
}

int NicClock::read_steering([[maybe_unused]] Steering& steering) const noexcept {
#if WEFT_HAVE_MLX5
    if (!steering_ && !mlx5dv_is_supported(context_->device)) return EOPNOTSUPP;
    // The page is busy for a few stores, unless a hypervisor has stopped the processor that makes them.
    constexpr int spins = 64;
    const int tries = failing_ ? 1 : spins + 500;
    mlx5dv_clock_info info{};
    int error = EBUSY;
    for (int tried = 0; error == EBUSY && tried < tries; ++tried) {
        if (tried >= spins) std::this_thread::sleep_for(std::chrono::microseconds(200));
        error = mlx5dv_get_clock_info(context_, &info);
    }
    steering = {info.last_cycles, info.nsec, info.frac, info.mult, info.shift, info.mask};
    return error;
#else
    return EOPNOTSUPP;
#endif
}

// The kernel's page holds only the counter's low bits, but is renewed before they have gone a third of the way to
// wrapping. So the counter, read after the page, gives the high bits.
int NicClock::follow_kernel() noexcept {
    Steering latest;
    if (const int error = read_steering(latest); error != 0) return error;
    if (latest == steering_) return 0;
    std::uint64_t ticks = 0;
    if (const int error = read_counter(context_, ticks); error != 0) return error;
    anchor_ = ticks - ((ticks - latest.low_ticks) & latest.low_mask);
    steering_ = latest;
    return 0;
}

// The host's clock tells how many times the counter has wrapped since it was last read.
int NicClock::follow_counter() noexcept {
    const auto host_now = HostClock::now();
    const Time idle = host_now - anchored_at_;
    if (idle < anchor_life_) return 0;
    std::uint64_t ticks = 0;
    if (const int error = read_counter(context_, ticks); error != 0) return error;
    const Wide turn = Wide{mask_} + 1;
    const Wide seen = (ticks - anchor_) & mask_;
    const Wide expected = Wide{idle.count()} * kilohertz_ / ns_per_ms;
    unwrapped_anchor_ += seen + (expected - seen + turn / 2) / turn * turn;
    anchor_ = ticks;
    anchored_at_ = host_now;
    return 0;
}

void NicClock::note(int error) noexcept {
    if (error != 0 && !failing_) unreported_ = error;
    failing_ = error != 0;
}

}  // namespace weft::detail::verbs
