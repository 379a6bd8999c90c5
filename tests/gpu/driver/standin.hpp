#pragma once

#include <cstddef>

// A stand-in for CUDA's driver, written from its manual. It has two devices, whose memory the CPU cannot touch. Work on
// a stream is done only after that stream has been polled a random number of times, so it ends late, and out of order
// between streams. Where the real driver would misbehave, the stand-in names the broken rule and aborts.
namespace test::cuda {

/// With STANDIN_CUDA_REPORT set, a process prints some of these as it exits.
struct State {
    std::size_t pointer_queries = 0;
    std::size_t objects = 0;  // streams, events, mappings and pinned ranges that exist now
    std::size_t pinned_bytes = 0;
    std::size_t pageable_bytes = 0;  // that asynchronous copies have moved without pinned memory
    std::size_t most_copies_in_flight = 0;
    std::size_t handles_opened = 0;
    std::size_t handles_refused = 0;
    std::size_t time_slices_awaited = 0;
    bool is_shared = false;    // with another process, so that a small copy of one row to a device awaits a time slice
    bool has_faulted = false;  // all work then fails, as it does after a kernel's illegal access
};

}  // namespace test::cuda

// What the real driver lacks.
extern "C" {
/// Calls `visit` under the stand-in's lock.
void standin_cuda_state(void (*visit)(test::cuda::State&, void*), void* user);
/// Where an adapter or a kernel finds device memory, and its device. Null for the host's.
void* standin_cuda_reach(const void* address, std::size_t size, int* device);
/// Of the calling thread's context, or -1.
int standin_cuda_current_device();
}
