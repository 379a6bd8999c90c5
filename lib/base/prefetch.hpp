#pragma once

namespace weft::detail {

/// Asks for a cache line that another core may have, in order to write to it.
[[gnu::always_inline]] inline void prefetch_for_writing(const void* address) noexcept {
#ifdef __x86_64__
    // The builtin would fetch it only for reading, unless the whole build were for a newer CPU.
    asm volatile("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

}  // namespace weft::detail
