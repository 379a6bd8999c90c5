#pragma once

#include "bench/bench.hpp"

#include <weft/region.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace tool::bench {

/// Memory of rank 1's, on which rank 0 works. Every rank makes the same calls.
class Target {
public:
    static constexpr std::uint32_t initiator = 0;
    static constexpr std::uint32_t owner = 1;

    /// The memory must outlive this.
    Target(Bench& bench, std::span<std::byte> memory);
    ~Target();
    Target(const Target&) = delete;
    Target& operator=(const Target&) = delete;

    [[nodiscard]] const weft::Descriptor& descriptor() const noexcept { return descriptor_; }
    [[nodiscard]] weft::Peer owner_peer() const noexcept { return owner_; }

    /// The initiator does the work, while the owner waits in the way that the user chose.
    void run(const std::function<void()>& work);

private:
    Bench& bench_;
    weft::Peer owner_;
    weft::Region region_;
    weft::Descriptor descriptor_;
    std::uint64_t runs_ = 0;
    std::uint64_t runs_ended_ = 0;
};

}  // namespace tool::bench
