#include "run/process.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <cstdlib>
#include <cstring>

namespace tool::run {
namespace {

// weft-run has one thread, so the child may do anything before it runs the program.
// NOLINTBEGIN(concurrency-mt-unsafe)
[[noreturn]] void become_rank(const Process::Start& start, pid_t parent, int failure_pipe) {
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);

    sigset_t none{};
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    if (start.cpus) sched_setaffinity(0, sizeof(cpu_set_t), &*start.cpus);
    const int input = start.input >= 0 ? start.input : open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (input >= 0) dup2(input, STDIN_FILENO);
    dup2(start.output, STDOUT_FILENO);
    dup2(start.errors, STDERR_FILENO);
    for (const int descriptor : start.inherited) fcntl(descriptor, F_SETFD, 0);

    for (const auto& [name, value] : start.variables) setenv(name.c_str(), value.c_str(), 1);
    // The PSM libraries that some builds of libfabric load would turn fatal signals into status 1, and leave files.
    for (const char* const name : {"IPATH_NO_BACKTRACE", "HFI_NO_BACKTRACE"}) setenv(name, "1", 0);

    std::vector<std::string> words = start.command;
    std::vector<char*> arguments;
    arguments.reserve(words.size() + 1);
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    execvp(arguments[0], arguments.data());
    const int error = errno;
    [[maybe_unused]] const ssize_t written = write(failure_pipe, &error, sizeof(error));
    _exit(1);
}
// NOLINTEND(concurrency-mt-unsafe)

}  // namespace

Process::Process(const Start& start) {
    Pipe failure;
    const pid_t parent = getpid();
    id_ = checked(fork(), "cannot start a process (is ulimit -u too low?)");
    if (id_ == 0) become_rank(start, parent, failure.writer.get());
    failure.writer.close();

    int error = 0;
    if (read(failure.reader.get(), &error, sizeof(error)) == sizeof(error)) {
        waitpid(id_, nullptr, 0);
        throw std::system_error(error, std::generic_category(), fmt::format("cannot run \"{}\"", start.command[0]));
    }
}

Process::~Process() {
    signal_group(SIGKILL);
    kill(id_, SIGKILL);  // it may have left its group
    waitpid(id_, nullptr, 0);
}

std::optional<std::string> Process::ending() const {
    siginfo_t info{};
    checked(waitid(P_PID, static_cast<id_t>(id_), &info, WEXITED | WNOHANG | WNOWAIT), "waitid");
    if (info.si_pid == 0) return std::nullopt;
    if (info.si_code != CLD_EXITED) return "was killed by " + describe_signal(info.si_status);
    return info.si_status == 0 ? "" : fmt::format("exited with status {}", info.si_status);
}

std::string describe_signal(int signal) {
    const char* const name = sigabbrev_np(signal);
    return name != nullptr ? fmt::format("signal {} (SIG{})", signal, name) : fmt::format("signal {}", signal);
}

}  // namespace tool::run
