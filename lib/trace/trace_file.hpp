#pragma once

#include "base/file_descriptor.hpp"
#include "base/log.hpp"

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

namespace weft::detail {

/// A file of Trace Event JSON to which several processes append, one at a time under a file lock. It is valid JSON
/// after each of them, so a rank that dies loses only its own events.
class TraceFile {
public:
    /// Takes one event, as a JSON object.
    using Add = std::function<void(std::string_view)>;

    /// Empties the file, unless this process has done so before, and throws if it cannot be written. All of a job's
    /// ranks construct theirs before any of them appends.
    explicit TraceFile(const std::string& path);

    /// Appends the events of `produce`. If the lock is not granted in time, or the file system has no locks, or the
    /// file is damaged, it warns and writes a separate file with `own_name` added to the path.
    void append(const std::function<void(const Add&)>& produce, std::string_view own_name,
                std::chrono::nanoseconds timeout, const Log& log);

private:
    /// Takes the file lock. Returns an empty string, or the reason that it failed.
    std::string acquire_lock(std::chrono::nanoseconds timeout);

    std::string path_;  // absolute, since the program may change its folder
    FileDescriptor file_;
};

}  // namespace weft::detail
