#pragma once

#include <sys/types.h>

#include <fstream>
#include <string>

namespace test {

/// Whether a signal has stopped the process. False if it is gone.
inline bool is_stopped(pid_t process) {
    std::string status;
    std::getline(std::ifstream("/proc/" + std::to_string(process) + "/stat"), status);
    return status.find(") T ") != std::string::npos;
}

}  // namespace test
