#include "run/reaper.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <thread>
#include <vector>

namespace tool::run {
namespace {

[[noreturn]] void reap(int pipe, const std::string& job) {
    // Take a new session and name, so that a signal to weft-run's group, terminal or name does not kill this process
    // too.
    setsid();
    prctl(PR_SET_NAME, "weft-reaper");
    for (const int standard : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(standard);

    std::vector<pid_t> groups;
    for (pid_t group = 0; read(pipe, &group, sizeof(group)) == sizeof(group);) groups.push_back(group);
    for (const pid_t group : groups) kill(-group, SIGKILL);
    // A rank that is creating its file at this moment dies only when that system call returns.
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

Reaper::Reaper(const std::string& job) {
    Pipe pipe;
    process_ = checked(fork(), "cannot start a process");
    if (process_ == 0) {
        pipe.writer.close();
        reap(pipe.reader.get(), job);
    }
    pipe_ = std::move(pipe.writer);
}

Reaper::~Reaper() {
    kill(process_, SIGKILL);
    waitpid(process_, nullptr, 0);
}

void Reaper::watch(pid_t process_group) noexcept {
    [[maybe_unused]] const ssize_t written = write(pipe_.get(), &process_group, sizeof(process_group));
}

}  // namespace tool::run
