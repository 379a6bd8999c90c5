// path-probe without-copy COMMAND...   runs a command as a container would that forbids copies between processes
// path-probe kill|stop MICROSECONDS    three ranks keep each other busy, and rank 2 meets that end after that long

#include "support/stopped.hpp"

#include <weft/runtime.hpp>

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <ctime>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using namespace std::chrono_literals;

constexpr weft::Message<weft::Bytes> data{1};
constexpr weft::Message<pid_t> introduction{2};
constexpr weft::Rank victim{2};
constexpr std::array<std::size_t, 5> sizes{8, 200, 5000, 40'000, 3'000'000};

int run_without_copy(char** command) {
    std::array<sock_filter, 5> rules{{
        {BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
        {BPF_JMP | BPF_JEQ | BPF_K, 2, 0, SYS_process_vm_readv},
        {BPF_JMP | BPF_JEQ | BPF_K, 1, 0, SYS_process_vm_writev},
        {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW},
        {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | EPERM},
    }};
    const sock_fprog filter{rules.size(), rules.data()};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) {
        execvp(command[0], command);
    }
    std::perror("path-probe");
    return 1;
}

void raise_after(int signal, long microseconds) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = signal;
    timer_t timer{};
    const itimerspec once{{}, {0, microseconds * 1000}};
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 || timer_settime(timer, 0, &once, nullptr) != 0) {
        throw std::runtime_error("cannot set a timer");
    }
}

/// Numbered messages of every size class. Each is filled with a byte that its size gives.
class Traffic {
public:
    void listen(weft::Worker& worker) {
        worker_ = &worker;
        for (const std::size_t size : sizes) payloads_.emplace_back(size, filling(size));
        worker.on(data, [this](const weft::Delivery& delivery, weft::Bytes payload) {
            std::uint32_t& next = received[delivery.source().rank().value()];
            const std::uint32_t number = delivery.immediate().value();
            // The victim's large messages may be lost with it, which is reported.
            const bool in_order = delivery.source().rank() == victim ? number >= next : number == next;
            next = number + 1;
            intact = intact && in_order && payload.size() == sizes[number % sizes.size()] &&
                     payload.front() == filling(payload.size()) && payload.back() == payload.front();
        });
    }

    void try_to_send(weft::Rank to) {
        std::uint32_t& number = sent[to.value()];
        const weft::Bytes payload = payloads_[number % sizes.size()];
        if (worker_->try_send(to, data, payload, {.immediate = number, .completion = ended}).accepted()) ++number;
    }

    std::array<std::uint32_t, 3> sent{};
    std::array<std::uint32_t, 3> received{};
    weft::Counter ended;
    bool intact = true;

private:
    static std::byte filling(std::size_t size) { return static_cast<std::byte>(size % 251); }

    weft::Worker* worker_ = nullptr;
    std::vector<std::vector<std::byte>> payloads_;
};

// The survivors go on until they know of the end, then exchange 100 more messages, and then see all their sends end.
void meet_an_end(int signal, long microseconds) {
    Traffic traffic;
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    traffic.listen(worker);
    pid_t victims_process = 0;
    bool reported = false;
    worker.on(introduction, [&](weft::Peer /*source*/, pid_t process) { victims_process = process; });
    worker.on_error([&](const std::exception_ptr& error) {
        try {
            std::rethrow_exception(error);
        } catch (const weft::Error& failure) {
            reported = reported || std::string(failure.what()).find("rank 2 has failed") != std::string::npos;
        }
    });
    if (runtime.rank() == victim) {
        for (const std::uint32_t rank : {0U, 1U}) worker.send(weft::Rank(rank), introduction, getpid());
        worker.flush();
        raise_after(signal, microseconds);
        for (std::uint32_t turn = 0;; ++turn, worker.progress()) traffic.try_to_send(weft::Rank(turn % 2));
    }

    const weft::Rank other(1 - runtime.rank().value());
    const auto until = [&](auto predicate) {
        if (!worker.wait_until(predicate, 60s)) throw std::runtime_error("a survivor waited in vain");
    };
    until([&] {
        traffic.try_to_send(victim);
        return signal == SIGKILL ? reported : victims_process != 0 && test::is_stopped(victims_process);
    });
    until([&] {
        if (traffic.sent[other.value()] < 100) traffic.try_to_send(other);
        return traffic.sent[other.value()] == 100 && traffic.received[other.value()] == 100;
    });
    // Both have got this far before the victim goes.
    const std::uint32_t posted = traffic.sent[other.value()] + traffic.sent[victim.value()];
    worker.send(other, weft::Tag{1}, {});
    worker.receive({other, weft::Tag{1}}, {});
    if (signal == SIGSTOP) kill(victims_process, SIGKILL);
    until([&] { return reported && traffic.ended.successes() + traffic.ended.errors() == posted; });
    std::puts(traffic.intact ? "survived" : "damaged");
}

}  // namespace

int main(int argc, char** argv) try {
    const std::string what = argc > 2 ? argv[1] : "";
    if (what == "without-copy") return run_without_copy(argv + 2);
    if (what != "kill" && what != "stop") throw std::invalid_argument("there is no such job");
    meet_an_end(what == "kill" ? SIGKILL : SIGSTOP, std::stol(argv[2]));
} catch (const std::exception& error) {
    std::fprintf(stderr, "path-probe: %s\n", error.what());
    return 1;
}
