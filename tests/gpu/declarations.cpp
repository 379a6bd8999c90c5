// weft and the stand-in share their declarations of the driver, so only CUDA's own header can show those wrong.

#include "device/cuda_api.hpp"
#include "support/catch.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#ifdef CUDA_VERSION
namespace {

template <class Result, class... Parameters>
std::vector<std::size_t> sizes_in(Result (* /*function*/)(Parameters...)) {
    return {sizeof(Result), sizeof(Parameters)...};  // NOLINT(bugprone-sizeof-expression)
}

}  // namespace

#define TEXT_OF(name) #name
#define SIGNATURE(name) {TEXT_OF(name), sizes_in(static_cast<decltype(&(name))>(nullptr))}
#endif

TEST_CASE("weft declares the driver as cuda.h does") {
#ifndef CUDA_VERSION
    SKIP_TEST("it needs CUDA's header cuda.h");
#else
    namespace ours = weft::detail::cuda;
    const std::map<std::string, std::vector<std::size_t>> theirs{SIGNATURE(cuGetErrorName),
                                                                 SIGNATURE(cuPointerGetAttributes),
                                                                 SIGNATURE(cuDeviceGet),
                                                                 SIGNATURE(cuDevicePrimaryCtxGetState),
                                                                 SIGNATURE(cuDevicePrimaryCtxRetain),
                                                                 SIGNATURE(cuDevicePrimaryCtxRelease),
                                                                 SIGNATURE(cuCtxPushCurrent),
                                                                 SIGNATURE(cuCtxPopCurrent),
                                                                 SIGNATURE(cuThreadExchangeStreamCaptureMode),
                                                                 SIGNATURE(cuStreamCreateWithPriority),
                                                                 SIGNATURE(cuStreamDestroy),
                                                                 SIGNATURE(cuStreamSynchronize),
                                                                 SIGNATURE(cuEventCreate),
                                                                 SIGNATURE(cuEventDestroy),
                                                                 SIGNATURE(cuEventRecord),
                                                                 SIGNATURE(cuEventQuery),
                                                                 SIGNATURE(cuMemcpyAsync),
                                                                 SIGNATURE(cuMemcpy2DAsync),
                                                                 SIGNATURE(cuMemHostRegister),
                                                                 SIGNATURE(cuMemHostUnregister),
                                                                 SIGNATURE(cuIpcGetMemHandle),
                                                                 SIGNATURE(cuIpcOpenMemHandle),
                                                                 SIGNATURE(cuIpcCloseMemHandle)};
    ours::Api().for_each([&](auto function, const std::string& symbol) {
        CAPTURE(symbol);
        REQUIRE(theirs.contains(symbol));
        CHECK(theirs.at(symbol) == sizes_in(function));
    });

    const auto same = [](auto left, auto right) { return static_cast<long>(left) == static_cast<long>(right); };
    using ours::Attribute;
    CHECK(same(Attribute::context, CU_POINTER_ATTRIBUTE_CONTEXT));
    CHECK(same(Attribute::memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE));
    CHECK(same(Attribute::buffer_id, CU_POINTER_ATTRIBUTE_BUFFER_ID));
    CHECK(same(Attribute::is_managed, CU_POINTER_ATTRIBUTE_IS_MANAGED));
    CHECK(same(Attribute::device_ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL));
    CHECK(same(Attribute::is_legacy_ipc_capable, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE));
    CHECK(same(Attribute::range_start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR));
    CHECK(same(Attribute::range_size, CU_POINTER_ATTRIBUTE_RANGE_SIZE));
    CHECK(same(ours::MemoryType::device, CU_MEMORYTYPE_DEVICE));
    CHECK(same(ours::MemoryType::unified, CU_MEMORYTYPE_UNIFIED));
    CHECK(same(ours::not_initialized, CUDA_ERROR_NOT_INITIALIZED));
    CHECK(same(ours::not_ready, CUDA_ERROR_NOT_READY));
    CHECK(same(ours::stream_non_blocking, CU_STREAM_NON_BLOCKING));
    CHECK(same(ours::event_disable_timing, CU_EVENT_DISABLE_TIMING));
    CHECK(same(ours::host_register_portable, CU_MEMHOSTREGISTER_PORTABLE));
    CHECK(same(ours::ipc_lazy_enable_peer_access, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    CHECK(same(ours::capture_mode_relaxed, CU_STREAM_CAPTURE_MODE_RELAXED));
    CHECK(offsetof(ours::Copy2d, from.type) == offsetof(CUDA_MEMCPY2D, srcMemoryType));
    CHECK(offsetof(ours::Copy2d, from.address) == offsetof(CUDA_MEMCPY2D, srcDevice));
    CHECK(offsetof(ours::Copy2d, to.pitch) == offsetof(CUDA_MEMCPY2D, dstPitch));
    CHECK(offsetof(ours::Copy2d, height) == offsetof(CUDA_MEMCPY2D, Height));
#endif
}
