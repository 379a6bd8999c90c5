// The driver for NVIDIA's GPUs. It never initialises CUDA, and works in the contexts that own the program's memory.

#include "base/fork.hpp"
#include "base/pages.hpp"
#include "base/quantity.hpp"
#include "base/text.hpp"
#include "device/cuda_api.hpp"
#include "device/driver.hpp"

#include <dlfcn.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <limits>
#include <list>
#include <type_traits>
#include <utility>
#include <vector>

namespace weft::detail {
namespace cuda {
namespace {

Address address_of(const void* pointer) noexcept {
    return reinterpret_cast<Address>(pointer);
}

std::byte* pointer_to(Address address) noexcept {
    return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

bool is_hidden_from_cpu(const void* address) noexcept {
    std::byte first{};
    const iovec to{&first, 1};
    const iovec from{const_cast<void*>(address), 1};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT;
}

/// What the driver says of an address with no context current.
struct Location {
    [[nodiscard]] bool is_on_device() const noexcept { return type == MemoryType::device || is_managed != 0; }

    Context context = nullptr;  // null for memory from a pool or from cuMemCreate
    MemoryType type = MemoryType::none;
    unsigned is_managed = 0;  // the driver writes some flags as one byte, so all start as zeros
    int device = 0;
};

/// The driver writes small data to a GPU through the compute engine. That is the fastest way, unless another process
/// uses the GPU too: the copy then waits for a time slice, from 0.1 ms to several. The driver does not say which holds.
class SharingDetector {
public:
    /// Once true, it stays so, since the copies then go another way.
    [[nodiscard]] bool is_shared() const noexcept { return score_ >= 4 * weight_of_slow; }

    /// A slow copy now and then, as when the thread is preempted, is forgotten.
    void on_small_copy(std::chrono::steady_clock::duration time) noexcept {
        score_ = time > std::chrono::microseconds(100) ? score_ + weight_of_slow : std::max(score_ - 1, 0);
    }

private:
    static constexpr int weight_of_slow = 16;
    int score_ = 0;
};

/// A copy of several rows always uses a copy engine, which has no time slices. It takes about 2 us longer.
Result copy_in_two_rows(const Api& api, std::byte* to, Bytes from, Stream stream) noexcept {
    const auto copy = [&](std::size_t offset, std::size_t width) {
        const Copy2d rows{{.address = address_of(&from[offset]), .pitch = width},
                          {.address = address_of(to + offset), .pitch = width},
                          width,
                          2};
        return api.copy_2d(&rows, stream);
    };
    const Result result = copy(0, from.size() / 2);
    return result == success && from.size() % 2 != 0 ? copy(from.size() - 2, 1) : result;
}

/// What a worker has made in one of the program's contexts. With a stream for each direction, both copy engines work at
/// once, and a blocking copy does not queue behind large ones.
struct Streams {
    Context context = nullptr;
    std::uint64_t context_id = 0;
    Stream blocking = nullptr;
    Stream to_host = nullptr;
    Stream to_device = nullptr;
    std::vector<Event> spare_events = {};
    std::size_t copies = 0;  // that have not been seen to end
    SharingDetector sharing = {};
};

/// Keeps weft's calls from breaking a graph that the program is capturing, and makes a context current if it is given.
class Scope {
public:
    explicit Scope(const Api& api, Context context = nullptr) noexcept : api_(api) {
        api.exchange_capture_mode(&mode_);
        has_pushed_ = context != nullptr && api.push_context(context) == success;
    }
    ~Scope() {
        if (Context popped = nullptr; has_pushed_) api_.pop_context(&popped);
        api_.exchange_capture_mode(&mode_);
    }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

private:
    const Api& api_;
    int mode_ = capture_mode_relaxed;
    bool has_pushed_ = false;
};

class CudaDriver final : public Driver {
public:
    explicit CudaDriver(const Api& api) noexcept : api_(api) {}
    ~CudaDriver() override;
    CudaDriver(const CudaDriver&) = delete;
    CudaDriver& operator=(const CudaDriver&) = delete;

    bool holds(const void* address) override;
    std::optional<DeviceAllocation> find(const void* address) override;
    std::uint64_t allocation_id(const void* address) override;
    void in_context_of(const void* address, const std::function<void()>& action) override;
    Status query(DeviceEvent event) override;
    Status copy(std::byte* to, Bytes from, const Rows& rows) override;
    std::unique_ptr<DeviceCopy> start_copy(std::byte* to, Bytes from) override;
    void wait_for_copies() noexcept override;
    std::span<std::byte> allocate_pinned(std::size_t size, const void* near) override;
    std::optional<IpcHandle> export_handle(const DeviceAllocation& allocation) override;
    std::unique_ptr<DeviceMapping> map(const IpcHandle& handle, const void* near) override;

private:
    class Copy;
    class Mapping;

    struct Pinned {
        Pinned(std::size_t size, const Streams* in) : pages(size), owner(in) {}
        Pages pages;
        const Streams* owner;  // null if they are not pinned
    };

    [[nodiscard]] Status status_of(Result result, std::string_view what) const;
    [[nodiscard]] Status no_context() const;
    Location locate(const void* address) noexcept;
    [[nodiscard]] std::uint64_t id_of(Context context) const noexcept;
    /// False once the program has reset the device, which destroys all that was made in its context.
    [[nodiscard]] bool is_alive(const Streams& streams) const noexcept {
        return forks_ == fork_depth() && id_of(streams.context) == streams.context_id;
    }
    Context context_of(const Location& memory);
    /// Null unless the memory is on a device whose context can be used.
    Streams* streams_for(const void* address);
    /// Whether the driver would use the compute engine to copy this to a GPU, and it has enough bytes for two rows.
    bool is_small_from_host(Bytes from) noexcept {
        return from.size() >= 2 && from.size() <= 64 * kibibyte && !locate(from.data()).is_on_device();
    }
    Status copy_small(Streams& streams, std::byte* to, Bytes from);

    Api api_;
    std::list<Streams> streams_;
    std::list<Pinned> pinned_;
    std::vector<std::pair<int, Context>> retained_;
    Result last_error_ = success;  // of `locate`, or of making a stream
    unsigned forks_ = fork_depth();
};

class CudaDriver::Copy final : public DeviceCopy {
public:
    Copy(CudaDriver& driver, std::byte* to, Bytes from) : driver_(driver), streams_(driver.streams_for(to)) {
        const bool is_to_host = streams_ == nullptr;
        if (is_to_host) streams_ = driver.streams_for(from.data());
        if (streams_ == nullptr) {
            status_ = driver.no_context();
            return;
        }
        stream_ = is_to_host ? streams_->to_host : streams_->to_device;
        const Api& api = driver.api_;
        const Scope scope(api, streams_->context);
        std::vector<Event>& spare = streams_->spare_events;
        Result result = spare.empty() ? api.create_event(&event_, event_disable_timing) : success;
        if (!spare.empty()) {
            event_ = spare.back();
            spare.pop_back();
        }
        if (result == success) {
            result = !is_to_host && driver.is_small_from_host(from)
                         ? copy_in_two_rows(api, to, from, stream_)
                         : api.copy(address_of(to), address_of(from.data()), from.size(), stream_);
        }
        if (result == success) result = api.record_event(event_, stream_);
        status_ = result == success ? Code::pending : driver.status_of(result, "a copy");
        ++streams_->copies;
    }

    ~Copy() override {
        if (streams_ == nullptr) return;
        if (!status_.done() && driver_.is_alive(*streams_)) {
            const Scope scope(driver_.api_, streams_->context);
            driver_.api_.synchronize_stream(stream_);
        }
        if (event_ != nullptr) streams_->spare_events.push_back(event_);
        --streams_->copies;
    }
    Copy(const Copy&) = delete;
    Copy& operator=(const Copy&) = delete;

    Status status() override {
        if (!status_.pending()) return status_;
        const Scope scope(driver_.api_);
        return status_ = driver_.status_of(driver_.api_.query_event(event_), "a copy");
    }

private:
    CudaDriver& driver_;
    Streams* streams_;
    Stream stream_ = nullptr;
    Event event_ = nullptr;
    Status status_;
};

class CudaDriver::Mapping final : public DeviceMapping {
public:
    Mapping(const CudaDriver& driver, const Streams& streams, Address address) noexcept
        : driver_(driver), streams_(streams), address_(address) {}
    ~Mapping() override {
        if (!driver_.is_alive(streams_)) return;
        const Scope scope(driver_.api_, streams_.context);
        driver_.api_.close_handle(address_);
    }
    Mapping(const Mapping&) = delete;
    Mapping& operator=(const Mapping&) = delete;

    [[nodiscard]] std::byte* memory() const noexcept override {
        return driver_.is_alive(streams_) ? pointer_to(address_) : nullptr;
    }

private:
    const CudaDriver& driver_;
    const Streams& streams_;
    Address address_;
};

CudaDriver::~CudaDriver() {
    for (const Streams& each : streams_) {
        if (!is_alive(each)) continue;
        const Scope scope(api_, each.context);
        for (const Pinned& pinned : pinned_) {
            if (pinned.owner == &each) api_.unregister_host(pinned.pages.bytes().data());
        }
        for (Event event : each.spare_events) api_.destroy_event(event);
        for (Stream stream : {each.blocking, each.to_host, each.to_device}) api_.destroy_stream(stream);
    }
    if (forks_ != fork_depth()) return;
    for (const auto& [device, context] : retained_) api_.release_primary_context(device);
}

Status CudaDriver::status_of(Result result, std::string_view what) const {
    if (result == success || result == not_ready) return result == success ? Code::done : Code::pending;
    const char* name = nullptr;
    api_.error_name(result, &name);
    return failure(Code::transport_error, what, " failed on the GPU: ", name != nullptr ? name : "an error", " (",
                   result, ')');
}

Status CudaDriver::no_context() const {
    if (last_error_ != success) return status_of(last_error_, "a copy");
    return failure(Code::transport_error, "CUDA has no usable context for a buffer that should be on a GPU");
}

Location CudaDriver::locate(const void* address) noexcept {
    using enum Attribute;
    Location found;
    std::array wanted{context, memory_type, is_managed, device_ordinal};
    std::array<void*, wanted.size()> into{static_cast<void*>(&found.context), &found.type, &found.is_managed,
                                          &found.device};
    last_error_ = api_.pointer_attributes(wanted.size(), wanted.data(), into.data(), address_of(address));
    return last_error_ == success ? found : Location();
}

std::uint64_t CudaDriver::id_of(Context context) const noexcept {
    std::uint64_t id = 0;
    return api_.context_id == nullptr || api_.context_id(context, &id) == success
               ? id
               : std::numeric_limits<std::uint64_t>::max();
}

// The handle of a destroyed context must not be used even to ask about it, so this retains the primary one. It does not
// do so for a program that has made its own context instead, since a second one would take much of the GPU's memory.
Context CudaDriver::context_of(const Location& memory) {
    int device = 0;
    if (!memory.is_on_device() || api_.get_device(&device, memory.device) != success) return nullptr;
    const auto found = std::ranges::find(retained_, device, &std::pair<int, Context>::first);
    Context primary = found != retained_.end() ? found->second : nullptr;
    if (primary == nullptr) {
        unsigned flags = 0;
        int is_active = 0;
        api_.primary_context_state(device, &flags, &is_active);
        if ((is_active != 0 || memory.context == nullptr) && api_.retain_primary_context(&primary, device) == success)
            retained_.emplace_back(device, primary);
    }
    return memory.context != nullptr ? memory.context : primary;
}

Streams* CudaDriver::streams_for(const void* address) {
    Context context = context_of(locate(address));
    if (context == nullptr) return nullptr;
    Streams made{context, id_of(context)};
    for (Streams& each : streams_) {
        if (each.context == context && each.context_id == made.context_id) return &each;
    }
    // A stream that blocks would wait for all the kernels on the default stream. A copy within one GPU is a kernel, and
    // with no priority it would start only after every block of the program's.
    const Scope scope(api_, context);
    for (Stream* const stream : {&made.blocking, &made.to_host, &made.to_device}) {
        last_error_ = api_.create_stream(stream, stream_non_blocking, highest_priority);
        if (last_error_ == success) continue;
        for (Stream earlier : {made.blocking, made.to_host}) {
            if (earlier != nullptr) api_.destroy_stream(earlier);
        }
        return nullptr;
    }
    return &streams_.emplace_back(std::move(made));
}

// After a kernel's fault the driver may answer every query with that error. Host buffers must then still work, and the
// CPU must still not touch the others.
bool CudaDriver::holds(const void* address) {
    const Location memory = locate(address);
    if (last_error_ == success) return memory.is_on_device();
    return last_error_ != not_initialized && is_hidden_from_cpu(address);
}

// An allocation's range may be known only in its context.
std::optional<DeviceAllocation> CudaDriver::find(const void* address) {
    const Location memory = locate(address);
    Context owner = context_of(memory);
    if (owner == nullptr) return std::nullopt;
    const Scope scope(api_, owner);
    using enum Attribute;
    std::uint64_t id = 0;
    unsigned is_plain = 0;
    Address start = 0;
    std::size_t size = 0;
    std::array wanted{buffer_id, is_legacy_ipc_capable, range_start, range_size};
    std::array<void*, wanted.size()> into{&id, &is_plain, &start, &size};
    if (api_.pointer_attributes(wanted.size(), wanted.data(), into.data(), address_of(address)) != success)
        return std::nullopt;
    return DeviceAllocation{id, {pointer_to(start), size}, memory.device, memory.is_managed != 0, is_plain != 0};
}

std::uint64_t CudaDriver::allocation_id(const void* address) {
    Attribute wanted = Attribute::buffer_id;
    std::uint64_t id = 0;
    void* into = &id;
    return api_.pointer_attributes(1, &wanted, &into, address_of(address)) == success ? id : 0;
}

void CudaDriver::in_context_of(const void* address, const std::function<void()>& action) {
    const Scope scope(api_, context_of(locate(address)));
    action();
}

Status CudaDriver::query(DeviceEvent event) {
    const Scope scope(api_);
    return status_of(api_.query_event(event), "the event that an operation waits for");
}

Status CudaDriver::copy_small(Streams& streams, std::byte* to, Bytes from) {
    const Scope scope(api_, streams.context);
    const bool is_shared = streams.sharing.is_shared();
    const auto start = std::chrono::steady_clock::now();
    const Result result = is_shared ? copy_in_two_rows(api_, to, from, streams.blocking)
                                    : api_.copy(address_of(to), address_of(from.data()), from.size(), streams.blocking);
    const Result ended = api_.synchronize_stream(streams.blocking);
    if (!is_shared) streams.sharing.on_small_copy(std::chrono::steady_clock::now() - start);
    return status_of(result != success ? result : ended, "a copy");
}

Status CudaDriver::copy(std::byte* to, Bytes from, const Rows& rows) {
    Streams* streams = streams_for(to);
    if (streams != nullptr && rows.count == 1 && is_small_from_host(from)) return copy_small(*streams, to, from);
    if (streams == nullptr) streams = streams_for(from.data());
    if (streams == nullptr) return no_context();
    const Scope scope(api_, streams->context);
    const auto [least_step, most_step] = std::minmax(rows.to_step, rows.from_step);
    Result result = success;
    if (rows.count > 1 && least_step >= from.size() && most_step <= std::numeric_limits<std::int32_t>::max()) {
        const Copy2d plane{{.address = address_of(from.data()), .pitch = rows.from_step},
                           {.address = address_of(to), .pitch = rows.to_step},
                           from.size(),
                           rows.count};
        result = api_.copy_2d(&plane, streams->blocking);
    } else {
        for (std::size_t row = 0; row < rows.count && result == success; ++row) {
            result = api_.copy(address_of(to) + row * rows.to_step, address_of(from.data()) + row * rows.from_step,
                               from.size(), streams->blocking);
        }
    }
    const Result ended = api_.synchronize_stream(streams->blocking);
    return status_of(result != success ? result : ended, "a copy");
}

std::unique_ptr<DeviceCopy> CudaDriver::start_copy(std::byte* to, Bytes from) {
    return std::make_unique<Copy>(*this, to, from);
}

void CudaDriver::wait_for_copies() noexcept {
    for (const Streams& each : streams_) {
        if (each.copies == 0 || !is_alive(each)) continue;
        const Scope scope(api_, each.context);
        for (Stream stream : {each.to_host, each.to_device}) api_.synchronize_stream(stream);
    }
}

// Memory from cuMemHostAlloc would vanish if the program reset the device.
std::span<std::byte> CudaDriver::allocate_pinned(std::size_t size, const void* near) {
    Pinned& pinned = pinned_.emplace_back(size, streams_for(near));
    const std::span<std::byte> memory = pinned.pages.bytes();
    if (pinned.owner == nullptr) return memory;
    const Scope scope(api_, pinned.owner->context);
    if (api_.register_host(memory.data(), memory.size(), host_register_portable) != success) pinned.owner = nullptr;
    return memory;
}

std::optional<IpcHandle> CudaDriver::export_handle(const DeviceAllocation& allocation) {
    const Streams* const streams = streams_for(allocation.whole.data());
    if (streams == nullptr) return std::nullopt;
    const Scope scope(api_, streams->context);
    MemoryHandle handle{};
    if (api_.get_handle(&handle, address_of(allocation.whole.data())) != success) return std::nullopt;
    return handle.bytes;
}

std::unique_ptr<DeviceMapping> CudaDriver::map(const IpcHandle& handle, const void* near) {
    const Streams* const streams = streams_for(near);
    if (streams == nullptr) return nullptr;
    const Scope scope(api_, streams->context);
    Address mapped = 0;
    if (api_.open_handle(&mapped, {handle}, ipc_lazy_enable_peer_access) != success) return nullptr;
    return std::make_unique<Mapping>(*this, *streams, mapped);
}

}  // namespace
}  // namespace cuda

// With RTLD_NOLOAD, dlopen reports an error only if it finds no such file. The kernel's module covers a library that
// lies where only the program looks.
bool cuda_is_installed() {
    static const bool is_on_disk = [] {
        void* const library = dlopen(cuda::library_name, RTLD_LAZY | RTLD_NOLOAD);
        return library != nullptr || dlerror() == nullptr ||  // NOLINT(concurrency-mt-unsafe): it is per thread
               access("/proc/driver/nvidia", F_OK) == 0;
    }();
    return is_on_disk;
}

// The handle is never closed, since the program may drop its own while a worker still has streams.
std::unique_ptr<Driver> attach_to_cuda() {
    void* const library = dlopen(cuda::library_name, RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) return nullptr;
    const auto find = [&](auto& function, const char* symbol) {
        function = reinterpret_cast<std::remove_reference_t<decltype(function)>>(dlsym(library, symbol));
        return function != nullptr;
    };
    cuda::Api api;
    bool has_all = true;
    api.for_each([&](auto& function, const char* symbol) { has_all = find(function, symbol) && has_all; });
    find(api.context_id, "cuCtxGetId");
    return has_all ? std::make_unique<cuda::CudaDriver>(api) : nullptr;
}

}  // namespace weft::detail
