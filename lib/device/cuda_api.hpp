#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// The part of CUDA's driver API that weft uses, so that building needs no toolkit. Where there is one,
// tests/gpu/declarations.cpp compares this with it.
namespace weft::detail::cuda {

inline constexpr const char* library_name = "libcuda.so.1";

using Result = int;
using Address = std::uintptr_t;
using Context = struct OpaqueContext*;
using Stream = struct OpaqueStream*;
using Event = void*;

inline constexpr Result success = 0;
inline constexpr Result not_initialized = 3;
inline constexpr Result not_ready = 600;

enum class Attribute : int {
    context = 1,
    memory_type = 2,
    buffer_id = 7,
    is_managed = 8,
    device_ordinal = 9,
    is_legacy_ipc_capable = 10,
    range_start = 11,
    range_size = 12,
};

enum class MemoryType : int { none, host, device, array, unified };

inline constexpr unsigned stream_non_blocking = 1;
inline constexpr int highest_priority = -100;  // the driver clamps it to its range
inline constexpr unsigned event_disable_timing = 2;
inline constexpr unsigned host_register_portable = 1;
inline constexpr unsigned ipc_lazy_enable_peer_access = 1;
inline constexpr int capture_mode_relaxed = 2;

struct MemoryHandle {
    std::array<std::byte, 64> bytes;
};

struct Copy2d {
    struct Side {
        std::size_t x = 0;
        std::size_t y = 0;
        MemoryType type = MemoryType::unified;
        void* host = nullptr;
        Address address = 0;
        void* array = nullptr;
        std::size_t pitch = 0;
    };

    Side from;
    Side to;
    std::size_t width = 0;
    std::size_t height = 0;
};

struct Api {
    /// Calls `visit(pointer, symbol)` for each function but `context_id`, which came with CUDA 12.
    template <class Visit>
    void for_each(Visit visit) {
        visit(error_name, "cuGetErrorName");
        visit(pointer_attributes, "cuPointerGetAttributes");
        visit(get_device, "cuDeviceGet");
        visit(primary_context_state, "cuDevicePrimaryCtxGetState");
        visit(retain_primary_context, "cuDevicePrimaryCtxRetain");
        visit(release_primary_context, "cuDevicePrimaryCtxRelease_v2");
        visit(push_context, "cuCtxPushCurrent_v2");
        visit(pop_context, "cuCtxPopCurrent_v2");
        visit(exchange_capture_mode, "cuThreadExchangeStreamCaptureMode");
        visit(create_stream, "cuStreamCreateWithPriority");
        visit(destroy_stream, "cuStreamDestroy_v2");
        visit(synchronize_stream, "cuStreamSynchronize");
        visit(create_event, "cuEventCreate");
        visit(destroy_event, "cuEventDestroy_v2");
        visit(record_event, "cuEventRecord");
        visit(query_event, "cuEventQuery");
        visit(copy, "cuMemcpyAsync");
        visit(copy_2d, "cuMemcpy2DAsync_v2");
        visit(register_host, "cuMemHostRegister_v2");
        visit(unregister_host, "cuMemHostUnregister");
        visit(get_handle, "cuIpcGetMemHandle");
        visit(open_handle, "cuIpcOpenMemHandle_v2");
        visit(close_handle, "cuIpcCloseMemHandle");
    }

    Result (*error_name)(Result, const char**) = nullptr;
    Result (*pointer_attributes)(unsigned, Attribute*, void**, Address) = nullptr;
    Result (*get_device)(int*, int) = nullptr;
    Result (*primary_context_state)(int, unsigned* flags, int* is_active) = nullptr;
    Result (*retain_primary_context)(Context*, int) = nullptr;
    Result (*release_primary_context)(int) = nullptr;
    Result (*push_context)(Context) = nullptr;
    Result (*pop_context)(Context*) = nullptr;
    Result (*exchange_capture_mode)(int*) = nullptr;
    Result (*create_stream)(Stream*, unsigned, int priority) = nullptr;
    Result (*destroy_stream)(Stream) = nullptr;
    Result (*synchronize_stream)(Stream) = nullptr;
    Result (*create_event)(Event*, unsigned) = nullptr;
    Result (*destroy_event)(Event) = nullptr;
    Result (*record_event)(Event, Stream) = nullptr;
    Result (*query_event)(Event) = nullptr;
    Result (*copy)(Address to, Address from, std::size_t, Stream) = nullptr;
    Result (*copy_2d)(const Copy2d*, Stream) = nullptr;
    Result (*register_host)(void*, std::size_t, unsigned) = nullptr;
    Result (*unregister_host)(void*) = nullptr;
    Result (*get_handle)(MemoryHandle*, Address) = nullptr;
    Result (*open_handle)(Address*, MemoryHandle, unsigned) = nullptr;
    Result (*close_handle)(Address) = nullptr;
    Result (*context_id)(Context, std::uint64_t*) = nullptr;
};

}  // namespace weft::detail::cuda
