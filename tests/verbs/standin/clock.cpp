// An adapter's counter, and the account of it that the kernel keeps for an mlx5.

#include "objects.hpp"

#if WEFT_HAVE_MLX5
#include <infiniband/mlx5dv.h>
#endif

namespace standin {
namespace {

constexpr unsigned shift = 30;
constexpr std::uint64_t account_mask = (std::uint64_t{1} << 41U) - 1;

std::uint32_t nominal_mult(const Clock& clock) {
    return static_cast<std::uint32_t>((std::uint64_t{1'000'000} << shift) / clock.kilohertz);
}

Wide unwrapped_counter(const Clock& clock) {
    std::chrono::nanoseconds passed = world().advanced;
    if (clock.runs) passed += std::chrono::steady_clock::now() - world().began;
    return clock.first_tick + Wide{passed.count()} * clock.kilohertz / 1'000'000;
}

void move_account(Device& device, Wide ticks) {
    device.account_tick += ticks;
    device.account_time += ticks * device.mult;
}

}  // namespace

void start_clock(Device& device) {
    if (!device.is.clock || !device.is.clock->epoch) return;
    device.mult = nominal_mult(*device.is.clock);
    device.account_time = Wide{device.is.clock->epoch->count()} << shift;
    move_account(device, device.is.clock->first_tick);
}

std::uint64_t read_counter(const Device& device) {
    if (!device.is.clock) return 0;
    return static_cast<std::uint64_t>(unwrapped_counter(*device.is.clock)) & UINT64_MAX >> (64 - device.is.clock->bits);
}

int query_clock(ibv_context* context, ibv_values_ex* values) {
    return call("ibv_query_rt_values_ex", [&] {
        require(values->comp_mask == IBV_VALUES_MASK_RAW_CLOCK, "comp_mask must ask for the raw clock");
        values->raw_clock = {0, static_cast<long>(read_counter(*find<Context>(context).device))};
    });
}

void advance(std::chrono::nanoseconds time) {
    const std::scoped_lock lock(world_mutex());
    world().advanced += time;
}

void steer(std::string_view adapter, std::chrono::nanoseconds step, std::uint32_t fast_by) {
    const std::scoped_lock lock(world_mutex());
    Device& device = device_named(adapter);
    move_account(device, unwrapped_counter(*device.is.clock) - device.account_tick);
    device.account_time += Wide{step.count()} * (Wide{1} << shift);
    device.mult = nominal_mult(*device.is.clock);
    if (fast_by != 0) device.mult += device.mult / fast_by;
}

}  // namespace standin

#if WEFT_HAVE_MLX5
using namespace standin;

bool mlx5dv_is_supported(ibv_device* device) {
    return create("mlx5dv_is_supported", [&] { return device_named(device->name).mult != 0; });
}

int mlx5dv_get_clock_info(ibv_context* context, mlx5dv_clock_info* clock_info) {
    return call("mlx5dv_get_clock_info", [&] {
        const auto& own = find<Context>(context);
        Device& device = *own.device;
        require(device.mult != 0, "old libraries take any device for an mlx5", EOPNOTSUPP);
        require(own.open_polls == 0, "it can be busy, so it is not for the inside of a poll");
        // The kernel renews its account just often enough that its own product fits.
        const Wide period = INT64_MAX / device.mult;
        move_account(device, (unwrapped_counter(*device.is.clock) - device.account_tick) / period * period);
        *clock_info = {.nsec = static_cast<std::uint64_t>(device.account_time >> shift),
                       .last_cycles = static_cast<std::uint64_t>(device.account_tick) & account_mask,
                       .frac = static_cast<std::uint64_t>(device.account_time) & ((1U << shift) - 1),
                       .mult = device.mult,
                       .shift = shift,
                       .mask = account_mask};
    });
}
#endif
