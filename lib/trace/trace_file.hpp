#pragma once

#include "base/file_descriptor.hpp"
#include "base/log.hpp"

#include <chrono>
#include <functional>
#include <string>
#include <string_view>

namespace weft::detail {

/// A file of Trace Event JSON to which several processes add, each in its turn. It is whole after each of them, so a
/// rank that dies takes only its own events with it.
class TraceFile {
public:
    /// Takes one event, as a JSON object.
    using Add = std::function<void(std::string_view)>;

    /// Empties the file, unless this process has done so before, and throws if it cannot be written. All of a job's
    /// ranks get past this before any starts.
    explicit TraceFile(const std::string& path);

    /// If its turn does not come in time, or the file system has no locks, or the file has been damaged, it writes to
    /// one of its own with `own_name` added to the path, and warns.
    void append(const std::function<void(const Add&)>& produce, std::string_view own_name,
                std::chrono::nanoseconds patience, const Log& log);

private:
    /// Empty, or why not.
    std::string take_turn(std::chrono::nanoseconds patience);

    std::string path_;  // absolute, since the program may change its folder
    FileDescriptor file_;
};

}  // namespace weft::detail
