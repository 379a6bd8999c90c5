#pragma once

#include "common/descriptor.hpp"

#include <sys/types.h>

#include <string>

namespace tool::run {

/// Removes the files that libfabric's shm provider leaves behind for ranks that did not close.
void remove_files_of(const std::string& job) noexcept;

/// A process that ends the ranks and cleans up if weft-run is killed. The kernel's own notice of a parent's death
/// reaches only the ranks themselves, not a program that a rank's wrapper script has started.
class Guardian {
public:
    explicit Guardian(const std::string& job);

    /// Dismisses it.
    ~Guardian();
    Guardian(const Guardian&) = delete;
    Guardian& operator=(const Guardian&) = delete;

    void watch(pid_t process_group) noexcept;

private:
    Descriptor line_;
    pid_t process_ = 0;
};

}  // namespace tool::run
