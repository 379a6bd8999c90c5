#pragma once

#include "common/descriptor.hpp"

#include <sys/types.h>

#include <string>

namespace tool::run {

/// Removes the files that libfabric's shm provider leaves behind for ranks that did not close.
void remove_files_of(const std::string& job) noexcept;

/// A helper process that kills the ranks and removes their files if weft-run is killed. PR_SET_PDEATHSIG is not enough:
/// it reaches the ranks themselves, but not a program that a rank's wrapper script has started.
class Reaper {
public:
    explicit Reaper(const std::string& job);

    /// Stops the helper process.
    ~Reaper();
    Reaper(const Reaper&) = delete;
    Reaper& operator=(const Reaper&) = delete;

    void watch(pid_t process_group) noexcept;

private:
    Descriptor pipe_;
    pid_t process_ = 0;
};

}  // namespace tool::run
