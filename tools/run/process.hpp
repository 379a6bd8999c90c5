#pragma once

#include "common/descriptor.hpp"

#include <sched.h>
#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace tool::run {

/// One rank, which leads its own process group. It is not reaped until this object is destroyed, so that the group's id
/// cannot be reused by another process while weft-run may still signal it.
class Process {
public:
    struct Start {
        std::vector<std::string> command;
        std::vector<std::pair<std::string, std::string>> variables;
        int input = -1;  // none
        int output = -1;
        int errors = -1;
        std::vector<int> inherited;
        std::optional<cpu_set_t> cpus;
    };

    /// Throws if the program cannot be run.
    explicit Process(const Start& start);

    /// Kills whatever is left of the group.
    ~Process();
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;

    [[nodiscard]] pid_t id() const noexcept { return id_; }
    void signal_group(int signal) const noexcept { kill(-id_, signal); }

    /// Returns nothing while the rank runs, an empty text if it succeeded, and otherwise how it failed.
    [[nodiscard]] std::optional<std::string> ending() const;

private:
    pid_t id_ = 0;
};

std::string describe_signal(int signal);

}  // namespace tool::run
