#pragma once

#include "bench/weft_backend.hpp"

#include <weft/region.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace tool::bench {

/// A region on rank 1 that rank 0 operates on. Every rank makes the same calls.
class Target {
public:
    static constexpr std::uint32_t initiator = 0;
    static constexpr std::uint32_t owner = 1;

    /// The memory must outlive this.
    Target(WeftBackend& backend, std::span<std::byte> memory)
        : backend_(backend),
          owner_(backend.peer(owner)),
          region_(backend.worker().register_memory(memory)),
          descriptor_(backend.team().gather(region_.descriptor())[owner]) {
        backend_.worker().on(run_ended, [this](weft::Peer /*source*/) { ++runs_ended_; });
    }

    ~Target() { backend_.worker().off(run_ended); }

    Target(const Target&) = delete;
    Target& operator=(const Target&) = delete;

    [[nodiscard]] const weft::Descriptor& descriptor() const noexcept { return descriptor_; }
    [[nodiscard]] weft::Peer owner_peer() const noexcept { return owner_; }

    /// The initiator does the work, while the owner waits in the way that the user chose.
    void run(const std::function<void()>& work) {
        ++runs_;
        if (backend_.rank() == initiator) {
            work();
            backend_.worker().send(owner_, run_ended);
        } else if (backend_.rank() == owner) {
            backend_.wait_until([this] { return runs_ended_ >= runs_; });
        }
    }

private:
    static constexpr weft::Message<void> run_ended{3};

    WeftBackend& backend_;
    weft::Peer owner_;
    weft::Region region_;
    weft::Descriptor descriptor_;
    std::uint64_t runs_ = 0;
    std::uint64_t runs_ended_ = 0;
};

}  // namespace tool::bench
