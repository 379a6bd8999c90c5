#pragma once

#include "base/file_descriptor.hpp"
#include "bootstrap/detection.hpp"

#include <chrono>
#include <cstddef>
#include <span>
#include <string>

namespace weft::detail {

/// A stream to a launcher. Failures throw `launch_failed`.
class LauncherSocket {
public:
    /// Uses the descriptor that `variable` names, and sets close-on-exec so that child programs do not inherit it.
    static LauncherSocket inherit(const Variables& variables, const char* variable, std::string launcher);

    /// Connects to the "host:port" in `variable`.
    static LauncherSocket connect(const Variables& variables, const char* variable, std::string launcher,
                                  std::chrono::milliseconds deadline);

    void write(std::span<const std::byte> bytes) const;
    void read(std::span<std::byte> bytes) const;

    /// Waits for at least one byte, and returns how many came.
    [[nodiscard]] std::size_t read_some(std::span<std::byte> bytes) const;

    /// Whether a read would return before `timeout`.
    [[nodiscard]] bool readable_within(std::chrono::milliseconds timeout) const;

private:
    LauncherSocket(int descriptor, std::string launcher);

    /// Converts the result of `send` or `recv` to a count of bytes, which is 0 if the call must be retried.
    [[nodiscard]] std::size_t moved(long result, short event) const;

    FileDescriptor descriptor_;
    std::string launcher_;
};

}  // namespace weft::detail
