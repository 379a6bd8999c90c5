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

/// One rank, at the head of a process group of its own. It stays a zombie until this is destroyed, so that the group's
/// id cannot pass to a stranger while it may still be signalled.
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

    /// Empty while it runs. Then an empty text for success, or how it failed.
    [[nodiscard]] std::optional<std::string> ending() const;

private:
    pid_t id_ = 0;
};

std::string describe_signal(int signal);

}  // namespace tool::run
