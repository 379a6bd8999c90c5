#pragma once

#include <utility>

namespace weft::detail {

/// Calls a function at the end of its scope, even if an exception ends that.
template <class Function>
class ScopeExit {
public:
    explicit ScopeExit(Function function) noexcept : function_(std::move(function)) {}
    ~ScopeExit() { function_(); }
    ScopeExit(const ScopeExit&) = delete;
    ScopeExit& operator=(const ScopeExit&) = delete;

private:
    Function function_;
};

}  // namespace weft::detail
