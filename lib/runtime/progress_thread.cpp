#include "runtime/progress_thread.hpp"

#include "runtime/idler.hpp"

#include <pthread.h>
#include <sched.h>

#include <csignal>
#include <system_error>
#include <utility>

namespace weft::detail {
namespace {

using namespace std::chrono_literals;

// How long a frame that the program is packing may stay open.
constexpr Clock::duration linger = 50us;

/// A thread that is started under this leaves the program's signals to the program's threads.
class SignalsBlocked {
public:
    SignalsBlocked() noexcept {
        sigset_t all{};
        sigfillset(&all);
        for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
        pthread_sigmask(SIG_BLOCK, &all, &before_);
    }
    ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
    SignalsBlocked(const SignalsBlocked&) = delete;
    SignalsBlocked& operator=(const SignalsBlocked&) = delete;

private:
    sigset_t before_{};
};

void pin_to(unsigned cpu) {
    cpu_set_t set{};
    if (cpu < CPU_SETSIZE) CPU_SET(cpu, &set);
    if (pthread_setaffinity_np(pthread_self(), sizeof(set), &set) != 0) {
        fail(Code::invalid_argument, "cannot pin the progress thread to CPU ", cpu,
             ": there is none, or this process may not use it");
    }
}

}  // namespace

ProgressThread::ProgressThread(WorkerCore& core, const ThreadOptions& options) : core_(core), options_(options) {
    std::promise<void> serving;
    std::future<void> started = serving.get_future();
    try {
        const SignalsBlocked blocked;
        thread_ = std::thread(&ProgressThread::run, this, std::move(serving));
    } catch (const std::system_error& error) {
        fail(Code::transport_error, "cannot start a progress thread: ", error.what());
    }
    try {
        started.get();
    } catch (...) {
        thread_.join();
        throw;
    }
}

ProgressThread::~ProgressThread() {
    stopping_ = true;
    core_.sleepers().wake();
    thread_.join();
}

void ProgressThread::run(std::promise<void> serving) {
    try {
        pthread_setname_np(pthread_self(), "weft-progress");
        if (options_.cpu) pin_to(*options_.cpu);
    } catch (...) {
        serving.set_exception(std::current_exception());
        return;
    }
    served_worker = &core_;
    serving.set_value();
    while (!stopping_) {
        try {
            serve();
        } catch (...) {  // out of memory or descriptors; the program's own exceptions never come this far
            {
                const auto lock = core_.guard();
                core_.engine().faults().report(std::current_exception());
            }
            core_.sleepers().wake();
            std::this_thread::sleep_for(longest_sleep(Rest::sleep, {}));
        }
    }
}

void ProgressThread::serve() {
    Worker* const worker = &core_.worker();
    Patience patience = core_.patience();
    // A thread that only helps out often shares the program's CPU, and has nothing that spinning would speed up.
    if (!options_.run_handlers) patience.mode = Wait::sleep;
    Idler idler({&worker, 1}, Caller::progress_thread, patience);
    Clock::time_point burst_ends;

    while (!stopping_) {
        const std::uint64_t generation = core_.sleepers().generation();
        const unsigned activity = core_.take_activity();
        const bool program_drives = (activity & WorkerCore::made_progress) != 0;
        if (program_drives || (activity & WorkerCore::left_unsent) != 0) {
            std::this_thread::sleep_for(program_drives ? 10 * linger : linger);
        }
        if ((activity & ~WorkerCore::made_progress) != 0) idler.reset();
        if (program_drives) continue;
        const Clock::time_point now = Clock::now();
        if ((activity & WorkerCore::sent) != 0) burst_ends = now + linger;

        const std::size_t events = core_.turn(Caller::progress_thread, now >= burst_ends);
        if (events != 0) {
            idler.reset();
        } else if (!stopping_) {
            idler.idle(generation, Clock::time_point::max());
        }
    }
}

}  // namespace weft::detail
