#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace weft::detail {

/// Zeroed memory in whole pages of its own, which is what registration and `fork` need. It is resident from the
/// start, so the data path takes no page faults and the process does not grow with its load.
class Pages {
public:
    /// Throws, naming the size, if the system refuses.
    explicit Pages(std::size_t size, bool is_resident = true);
    ~Pages();
    Pages(const Pages&) = delete;
    Pages& operator=(const Pages&) = delete;

    [[nodiscard]] std::span<std::byte> bytes() const noexcept { return bytes_; }

private:
    std::span<std::byte> bytes_;
};

/// Zeroed pages for the program, which take memory only once they are touched. Throws if the system refuses.
std::shared_ptr<std::byte> allocate_pages(std::size_t size);

}  // namespace weft::detail
