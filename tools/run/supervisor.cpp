#include "run/supervisor.hpp"

#include "common/cores.hpp"

#include <fmt/core.h>
#include <sys/signalfd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <random>

namespace tool::run {
namespace {

using namespace std::chrono_literals;

// The first rank to exit may only have heard of another's error, which that rank is still about to print.
constexpr auto time_to_report = 100ms;
constexpr auto grace = 1s;  // to act on a signal, or for a rank's children to finish their output

constexpr auto time_to_answer = 500ms;  // a worker looks for the question ten times a second

std::string random_name() {
    std::random_device random;
    return fmt::format("{:08x}{:08x}", random(), random());
}

Descriptor catch_signals() {
    // A closed standard descriptor would be taken by a pipe, and then be overwritten in a rank.
    while (true) {
        const int null = checked(open("/dev/null", O_RDWR), "/dev/null");
        if (null <= STDERR_FILENO) continue;
        close(null);
        break;
    }
    static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // if it was ignored, ranks would vanish unseen
    sigset_t set{};
    sigemptyset(&set);
    for (const int signal : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE}) {
        struct sigaction action{};
        sigaction(signal, nullptr, &action);
        if (action.sa_handler != SIG_IGN) sigaddset(&set, signal);  // as under nohup
    }
    pthread_sigmask(SIG_BLOCK, &set, nullptr);
    return Descriptor(checked(signalfd(-1, &set, SFD_CLOEXEC), "signalfd"));
}

}  // namespace

Supervisor::Supervisor(Plan plan)
    : plan_(std::move(plan)), name_(random_name()), signals_(catch_signals()), reaper_(name_) {}

Supervisor::~Supervisor() {
    clean_up();
}

int Supervisor::run() {
    if (plan_.timeout) deadline_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(*plan_.timeout);
    const std::vector<cpu_set_t> cores = plan_.bind ? usable_cores() : std::vector<cpu_set_t>();
    for (std::size_t rank = 0; rank < plan_.ranks; ++rank) {
        start_rank(plan_.ranks <= cores.size() ? std::optional(cores[rank]) : std::nullopt);
    }

    while (!running_.empty()) {
        serve_once(deadline_);
        if (output_.broken()) end_job("the output cannot be written", SIGTERM);
        if (!running_.empty() && Clock::now() >= deadline_) escalate();
    }
    if (stage_ == Stage::questioned) end_overdue_job();

    const Clock::time_point until = Clock::now() + (stage_ == Stage::running ? grace : 0s);
    const auto open = [](const LineRelay& relay) { return relay.source() >= 0; };
    while (Clock::now() < until && std::any_of(relays_.begin(), relays_.end(), open)) serve_once(until);

    clean_up();
    for (LineRelay& relay : relays_) {
        relay.drain(output_);
        relay.close(output_);
    }
    // From here only a slow reader of the output can block weft-run, and a signal should be able to end that.
    sigset_t all_but_pipe{};
    sigemptyset(&all_but_pipe);
    sigaddset(&all_but_pipe, SIGPIPE);
    pthread_sigmask(SIG_SETMASK, &all_but_pipe, nullptr);
    output_.write_all();
    return abort_status_.value_or(failed_ || output_.broken() ? EXIT_FAILURE : EXIT_SUCCESS);
}

void Supervisor::clean_up() {
    processes_.clear();
    remove_files_of(name_);
}

void Supervisor::start_rank(const std::optional<cpu_set_t>& cpus) {
    const std::size_t rank = processes_.size();
    const Descriptor socket = exchange_.add_rank();
    const Descriptor queries = plan_.timeout ? status_query_.add_rank() : Descriptor();
    Pipe output;
    Pipe errors;
    Descriptor input;
    if (rank == 0 && isatty(STDIN_FILENO) != 0) {
        Pipe typed;
        fcntl(typed.writer.get(), F_SETFL, O_NONBLOCK);
        input = std::move(typed.reader);
        input_ = std::move(typed.writer);
    }
    processes_.emplace_back(
        Process::Start{.command = plan_.command,
                       .variables = {{"WEFT_RANK", std::to_string(rank)},
                                     {"WEFT_SIZE", std::to_string(plan_.ranks)},
                                     {"WEFT_JOB", name_},
                                     {"WEFT_LAUNCHER_FD", std::to_string(socket.get())},
                                     {"WEFT_STATUS_FD", queries.open() ? std::to_string(queries.get()) : ""}},
                       .input = rank == 0 && !input.open() ? STDIN_FILENO : input.get(),
                       .output = output.writer.get(),
                       .errors = errors.writer.get(),
                       .inherited = {socket.get(), queries.get()},
                       .cpus = cpus});
    reaper_.watch(processes_.back().id());
    relays_.emplace_back(std::move(output.reader), STDOUT_FILENO);
    relays_.emplace_back(std::move(errors.reader), STDERR_FILENO);
    running_.push_back(rank);
}

void Supervisor::serve_once(Clock::time_point until) {
    const bool reads_terminal = input_.open() && tcgetpgrp(STDIN_FILENO) == getpgrp();
    std::vector<pollfd> watched{{signals_.get(), POLLIN, 0},
                                {output_.waiting_for(), POLLOUT, 0},
                                {reads_terminal ? STDIN_FILENO : -1, POLLIN, 0}};
    for (const LineRelay& relay : relays_) watched.push_back({output_.full() ? -1 : relay.source(), POLLIN, 0});
    for (std::size_t rank = 0; rank < plan_.ranks; ++rank) watched.push_back(exchange_.interest(rank));

    const auto left = std::clamp<Clock::duration>(until - Clock::now(), 0s, 1s);
    const auto milliseconds = std::chrono::ceil<std::chrono::milliseconds>(left).count();
    if (poll(watched.data(), watched.size(), static_cast<int>(milliseconds)) <= 0) return;

    auto next = watched.begin() + 1;
    if ((next++)->revents != 0) output_.write_some();
    if ((next++)->revents != 0) pass_input();
    for (LineRelay& relay : relays_) {
        if ((next++)->revents != 0) relay.read_some(output_);
    }
    for (std::size_t rank = 0; rank < plan_.ranks; ++rank) {
        if ((next++)->revents == 0) continue;
        exchange_.serve(rank);
        if (abort_status_) continue;
        abort_status_ = exchange_.abort_of(rank);
        if (abort_status_) end_job(fmt::format("rank {} has aborted it", rank), SIGTERM);
    }
    if (watched.front().revents != 0) take_signal();
}

void Supervisor::pass_input() {
    std::array<char, 4096> typed{};
    const ssize_t count = read(STDIN_FILENO, typed.data(), typed.size());
    if (count <= 0 || write(input_.get(), typed.data(), static_cast<std::size_t>(count)) < 0) input_.close();
}

void Supervisor::take_signal() {
    signalfd_siginfo info{};
    checked(read(signals_.get(), &info, sizeof(info)), "signalfd");
    const auto signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGCHLD) {
        note_endings();
    } else if (signal == SIGUSR1 || signal == SIGUSR2) {
        for (const Process& process : processes_) process.signal_group(signal);
    } else if (signal != SIGPIPE) {
        end_job("received " + describe_signal(signal), signal);
    }
}

void Supervisor::note_endings() {
    bool any_failed = false;
    std::erase_if(running_, [&](std::size_t rank) {
        const std::optional<std::string> ending = processes_[rank].ending();
        if (!ending) return false;
        exchange_.rank_ended(rank);
        if (!ending->empty() && stage_ < Stage::asked_to_end) {
            relays_[2 * rank + 1].drain(output_);  // print the rank's own error first
            say(fmt::format("rank {} {}", rank, *ending));
            any_failed = true;
        }
        return true;
    });
    failed_ = failed_ || any_failed;
    if (any_failed && !plan_.keep_going && !running_.empty() && stage_ != Stage::failing) {
        stage_ = Stage::failing;
        deadline_ = Clock::now() + time_to_report;
    }
}

void Supervisor::escalate() {
    if (stage_ == Stage::failing) {
        end_job("a rank has failed", SIGTERM);
        return;
    }
    if (stage_ == Stage::running) {
        status_query_.ask();
        failed_ = true;
        stage_ = Stage::questioned;
        deadline_ = Clock::now() + time_to_answer;
        overdue_ = running_;
        return;
    }
    if (stage_ == Stage::questioned) {
        end_overdue_job();
        return;
    }
    stage_ = Stage::killed;
    deadline_ = Clock::time_point::max();
    for (const std::size_t rank : running_) kill(processes_[rank].id(), SIGKILL);
}

void Supervisor::end_overdue_job() {
    std::string ranks = overdue_.size() == 1 ? "rank" : "ranks";
    for (const std::size_t rank : overdue_) ranks += fmt::format(" {}", rank);
    // Collect the answers before any rank is ended, since the others would then stop waiting for it.
    const std::vector<std::string> answers = status_query_.report(running_);
    end_job(fmt::format("timed out after {} s with {} still running", plan_.timeout->count(), ranks), SIGTERM);
    for (const std::string& line : answers) say(line);
}

void Supervisor::end_job(const std::string& reason, int signal) {
    if (stage_ >= Stage::asked_to_end) return;
    say("ending the job: " + reason);
    failed_ = true;
    stage_ = Stage::asked_to_end;
    deadline_ = Clock::now() + grace;
    for (const Process& process : processes_) {
        process.signal_group(signal);
        process.signal_group(SIGCONT);
    }
}

void Supervisor::say(const std::string& text) {
    output_.add(STDERR_FILENO, fmt::format("weft-run: {}\n", text));
}

}  // namespace tool::run
