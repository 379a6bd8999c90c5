#pragma once

#include <cstddef>
#include <span>

namespace weft::detail {

/// Zeroed memory in whole pages of its own, which is what registration and `fork` need. It is resident from the
/// start, so the data path takes no page faults and the process does not grow with its load.
class Pages {
public:
    /// Throws, naming the size, if the system refuses.
    explicit Pages(std::size_t size);
    ~Pages();
    Pages(const Pages&) = delete;
    Pages& operator=(const Pages&) = delete;

    [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }

private:
    std::span<std::byte> bytes_;
};

}  // namespace weft::detail
