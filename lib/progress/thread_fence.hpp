#pragma once

namespace weft::detail {

/// Whether `fence_all_threads` works here. An old kernel or a seccomp filter may refuse it.
bool can_fence_all_threads() noexcept;
/// Makes every thread of the process run a full memory fence, with `membarrier`.
void fence_all_threads() noexcept;

}  // namespace weft::detail
