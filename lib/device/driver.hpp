#pragma once

#include <weft/bytes.hpp>
#include <weft/memory.hpp>
#include <weft/status.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>

namespace weft::detail {

/// One allocation of a GPU's memory.
struct DeviceAllocation {
    std::uint64_t id = 0;  // the process never uses it twice, even for the same address
    Bytes whole;
    int device = 0;
    bool is_managed = false;  // the CPU can use it too
    bool is_plain = false;    // it has one backing for its whole life, and other processes can map it
};

/// What another process of the host needs to map an allocation.
using IpcHandle = std::array<std::byte, 64>;

/// Repeats a copy, with so many bytes from the start of one row to the next.
struct Rows {
    std::size_t count = 1;
    std::size_t to_step = 0;
    std::size_t from_step = 0;
};

/// A copy that has been started. Destroying it waits for its end.
class DeviceCopy {
public:
    virtual ~DeviceCopy() = default;
    /// Done, pending or a failure.
    virtual Status status() = 0;
};

/// An allocation of another process, which is mapped until this is destroyed.
class DeviceMapping {
public:
    virtual ~DeviceMapping() = default;
    /// Null once the program has reset its device.
    [[nodiscard]] virtual std::byte* memory() const noexcept = 0;
};

/// All that weft needs of a GPU's driver. Each worker has its own, which one thread at a time may use, whatever context
/// is current there. No copy waits for the program's streams, but destroying it or a mapping may wait for all kernels.
/// What it returns must be destroyed before it.
class Driver {
public:
    virtual ~Driver() = default;

    /// False for host memory, pinned or not.
    virtual bool holds(const void* address) = 0;
    /// Empty for host memory, and once the device has failed.
    virtual std::optional<DeviceAllocation> find(const void* address) = 0;
    /// The id that `find` would give, or 0. It uses no context, so the program may reset its device meanwhile.
    virtual std::uint64_t allocation_id(const void* address) = 0;

    /// Runs `action` with the context of that memory current, for a library that calls the driver itself.
    virtual void in_context_of(const void* address, const std::function<void()>& action) = 0;

    /// Done, pending or a failure.
    virtual Status query(DeviceEvent event) = 0;

    /// At least one side of a copy is on a device, and the two do not overlap. The first waits for its end.
    virtual Status copy(std::byte* to, Bytes from, const Rows& rows) = 0;
    virtual std::unique_ptr<DeviceCopy> start_copy(std::byte* to, Bytes from) = 0;
    virtual void wait_for_copies() noexcept = 0;

    /// Host memory that lives as long as the driver, and is pinned if possible. `near` is some memory of a device.
    virtual std::span<std::byte> allocate_pinned(std::size_t size, const void* near) = 0;

    virtual std::optional<IpcHandle> export_handle(const DeviceAllocation& allocation) = 0;
    /// For copies to `near`. Null if that is not possible.
    virtual std::unique_ptr<DeviceMapping> map(const IpcHandle& handle, const void* near) = 0;
};

/// Whether this process has CUDA's driver, or could come to load it. It loads nothing.
bool cuda_is_installed();

/// Null unless the process has loaded CUDA's driver.
std::unique_ptr<Driver> attach_to_cuda();

}  // namespace weft::detail
