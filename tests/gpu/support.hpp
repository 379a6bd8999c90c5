#pragma once

#include "common/gpu.hpp"
#include "gpu/driver/standin.hpp"
#include "support/job.hpp"
#include "support/pattern.hpp"

#include <array>
#include <atomic>
#include <functional>

// These tests use only the driver's own API, so they run on a real GPU too. Those that need the stand-in say so.
namespace test::gpu {

using tool::Gpu;
using tool::Memory;

inline constexpr weft::Match any_source;

/// Both sides of the limits of the protocols.
inline constexpr std::array<std::size_t, 8> sizes{1, 8, 300, 5000, 20'000, 65'536, 65'537, 1'200'001};

/// Which ends of a transfer are on a GPU. Ranks take different GPUs, if there are several.
struct Ends {
    [[nodiscard]] const Gpu* source(const Member& me) const { return is_source_on_gpu ? &Gpu::get(me.rank) : nullptr; }
    [[nodiscard]] const Gpu* target(const Member& me) const { return is_target_on_gpu ? &Gpu::get(me.rank) : nullptr; }

    bool is_source_on_gpu = true;
    bool is_target_on_gpu = true;
};
#define GENERATE_ENDS() GENERATE(Ends{true, true}, Ends{true, false}, Ends{false, true})

inline bool is_standin() {
    return Gpu::find("standin_cuda_state") != nullptr;
}

/// Changes the stand-in's state, and returns it.
inline cuda::State standin_state(const std::function<void(cuda::State&)>& change = [](cuda::State& /*state*/) {}) {
    cuda::State copy;
    std::function<void(cuda::State&)> visit = [&](cuda::State& state) {
        change(state);
        copy = state;
    };
    reinterpret_cast<decltype(&standin_cuda_state)>(Gpu::find("standin_cuda_state"))(
        [](cuda::State& state, void* user) { (*static_cast<decltype(visit)*>(user))(state); }, &visit);
    return copy;
}

/// Stands for a kernel that copies `from` to `to`, and runs until it is released. All ranks make one together: freeing
/// memory waits for every kernel on its GPU, so no rank may start one while another is still doing that.
class LongKernel {
public:
    LongKernel(Member& me, std::span<std::byte> to, weft::Bytes from)
        : LongKernel(Gpu::get(me.rank), me.worker, to, from) {}
    LongKernel(const Gpu& gpu, weft::Worker& worker, std::span<std::byte> to, weft::Bytes from) : gpu_(gpu) {
        gpu_.call("cuMemAllocHost_v2", &gate_, sizeof(*gate_));
        *gate_ = 0;
        gpu_.call("cuStreamCreate", &stream_, 1U);
        gpu_.call("cuEventCreate", &event, 2U);
        worker.barrier();
        gpu_.call("cuStreamWaitValue32_v2", stream_, gate_, 1U, 0U);
        gpu_.call("cuMemcpyAsync", to.data(), from.data(), from.size(), stream_);
        gpu_.call("cuEventRecord", event, stream_);
    }
    ~LongKernel() {  // NOLINT(bugprone-exception-escape): that ends the test, as it should
        release();
        gpu_.call("cuStreamSynchronize", stream_);
        gpu_.call("cuEventDestroy_v2", event);
        gpu_.call("cuStreamDestroy_v2", stream_);
        gpu_.call("cuMemFreeHost", gate_);
    }
    LongKernel(const LongKernel&) = delete;
    LongKernel& operator=(const LongKernel&) = delete;

    void release() const { std::atomic_ref(*gate_).store(1); }

    weft::DeviceEvent event = nullptr;

private:
    const Gpu& gpu_;
    std::uint32_t* gate_ = nullptr;
    void* stream_ = nullptr;
};

inline void expect_done(Member& me, const weft::Request& request) {
    me.until([&] { return !request.status().pending(); });
    request.status().throw_if_failed();
}

inline weft::Rank previous_of(const Member& me) {
    return weft::Rank((me.rank + me.size - 1) % me.size);
}

/// Sends `from` to the next rank, and receives the previous one's into `into`.
inline void exchange(Member& me, weft::Bytes from, std::span<std::byte> into) {
    weft::Request received;
    me.worker.post_receive({previous_of(me)}, into, {.completion = received});
    me.worker.send(me.next, weft::Tag{}, from);
    expect_done(me, received);
}

}  // namespace test::gpu
