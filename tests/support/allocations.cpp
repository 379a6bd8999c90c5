#include "support/allocations.hpp"

#include <atomic>
#include <cstdlib>
#include <new>

namespace {

std::atomic<std::uint64_t> count = 0;

}  // namespace

std::uint64_t test::allocations() noexcept {
    return count;
}

#if !WEFT_SANITIZED
// NOLINTBEGIN(cppcoreguidelines-no-malloc): every other form of new comes to this one
[[gnu::noinline]] void* operator new(std::size_t size) {
    ++count;
    if (void* const memory = std::malloc(size + 1)) return memory;
    throw std::bad_alloc();
}

[[gnu::noinline]] void operator delete(void* memory) noexcept {
    std::free(memory);
}

[[gnu::noinline]] void operator delete(void* memory, std::size_t /*size*/) noexcept {
    std::free(memory);
}
// NOLINTEND(cppcoreguidelines-no-malloc)
#endif
