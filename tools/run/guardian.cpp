#include "run/guardian.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <thread>
#include <vector>

namespace tool::run {
namespace {

[[noreturn]] void guard(int line, const std::string& job) {
    // Out of reach of whatever kills weft-run, by its group, its terminal or its name.
    setsid();
    prctl(PR_SET_NAME, "weft-guardian");
    for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(standard);

    std::vector<pid_t> groups;
    for (pid_t group = 0; read(line, &group, sizeof(group)) == sizeof(group);) groups.push_back(group);
    for (const pid_t group : groups) kill(-group, SIGKILL);
    // A rank that is making its file at this moment dies only when that call returns.
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    remove_files_of(job);
    _exit(0);
}

}  // namespace

void remove_files_of(const std::string& job) noexcept {
    const std::string prefix = "weft-" + job + '-';
    std::error_code error;
    for (std::filesystem::directory_iterator file("/dev/shm", error), end; !error && file != end;
         file.increment(error)) {
        if (file->path().filename().string().starts_with(prefix)) unlink(file->path().c_str());
    }
}

Guardian::Guardian(const std::string& job) {
    Pipe pipe;
    process_ = checked(fork(), "cannot start a process");
    if (process_ == 0) {
        pipe.writer.close();
        guard(pipe.reader.get(), job);
    }
    line_ = std::move(pipe.writer);
}

Guardian::~Guardian() {
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
}

void Guardian::watch(pid_t process_group) noexcept {
    [[maybe_unused]] const ssize_t written = write(line_.get(), &process_group, sizeof(process_group));
}

}  // namespace tool::run
