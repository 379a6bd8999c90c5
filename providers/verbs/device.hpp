#pragma once

#include "transport/transport.hpp"
#include "verbs/handles.hpp"
#include "verbs/ports.hpp"

#include <cerrno>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace weft::detail::verbs {

/// One worker's context and protection domain, on one port.
class Device {
public:
    /// Opens the port's device and allocates a protection domain. Throws if either fails.
    Device(Port port, const Settings& resolved);

    [[nodiscard]] ibv_context* context() const noexcept { return context_.get(); }
    [[nodiscard]] ibv_pd* domain() const noexcept { return domain_.get(); }
    [[nodiscard]] const Port& port() const noexcept { return port_; }
    [[nodiscard]] const ibv_device_attr& limits() const noexcept { return limits_; }

    /// Throws, naming the size and the limit on locked memory.
    [[nodiscard]] std::unique_ptr<Registration> register_memory(Bytes memory, Access access) const;

    [[nodiscard]] ibv_ah_attr vector_for(const Path& path) const noexcept;

    /// The error for a verbs call that failed with an `errno`.
    [[gnu::cold]] Status failure_of(std::string_view call, int error) const;
    /// The error for a failed work completion, with the device's reason.
    [[gnu::cold]] Status failure_of(std::string_view work, const ibv_wc& completion) const;

    /// Throws unless `error` is 0.
    void check(int error, std::string_view call) const {
        if (error != 0) failure_of(call, error).throw_if_failed();
    }

    /// Takes what `call` returned, and throws if it failed.
    template <class Object>
    Handle<Object> own(Object* object, std::string_view call) const {
        if (object == nullptr) failure_of(call, errno).throw_if_failed();
        return Handle<Object>(object);
    }

    void set_nonblocking(int descriptor) const;

private:
    Port port_;
    std::uint8_t service_level_;
    std::uint8_t traffic_class_;
    std::uint8_t hop_limit_;
    ibv_device_attr limits_{};
    Handle<ibv_context> context_;
    Handle<ibv_pd> domain_;
};

/// The scatter/gather element for memory that lies in the registration.
inline ibv_sge element_of(Bytes memory, const Registration* registration) noexcept {
    const auto* const region = registration != nullptr ? static_cast<const ibv_mr*>(registration->descriptor) : nullptr;
    return {reinterpret_cast<std::uintptr_t>(memory.data()), static_cast<std::uint32_t>(memory.size()),
            region != nullptr ? region->lkey : 0};
}

}  // namespace weft::detail::verbs
