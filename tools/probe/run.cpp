#include "probe/run.hpp"

#include "common/text.hpp"

#include <algorithm>
#include <atomic>
#include <csignal>

namespace tool::probe {
namespace {

std::atomic<bool> interrupted = false;

void on_interrupt(int /*signal*/) {
    interrupted = true;
}

class Progress {
public:
    Progress() = default;
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress() { show_status(""); }

    void show(const Plan& plan, std::uint64_t probes, Seconds left) {
        if (Clock::now() < next_) return;
        next_ = Clock::now() + std::chrono::milliseconds(250);
        show_status(plan.iterations ? fmt::format("probe {} of {}", probes, *plan.iterations)
                                    : fmt::format("probe {}, {:.0f} s left", probes, std::max(left.count(), 0.0)));
    }

private:
    Clock::time_point next_;
};

// Sleeps in short slices, since a signal that is delivered to another thread does not interrupt the sleep.
void pause_until(Waiter& waiter, Clock::time_point time) {
    while (!interrupted && Clock::now() < time) {
        waiter.until([] { return false; }, std::min(time, Clock::now() + std::chrono::milliseconds(100)));
    }
}

}  // namespace

void stop_at_interrupt() {
    struct sigaction action{};
    action.sa_handler = on_interrupt;
    action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
    sigaction(SIGINT, &action, nullptr);
}

void collect_samples(Client& client, Waiter& waiter, const Plan& plan, Spool& samples) {
    for (std::uint64_t left = plan.warmup.value_or(Plan::default_warmup); left != 0 && !interrupted; --left) {
        client.send_load();
        client.probe();
    }
    Progress progress;
    Clock::time_point due = Clock::now();
    const Clock::time_point end = due + plan.duration.value_or(Plan::default_duration);
    do {
        client.send_load();
        pause_until(waiter, due);
        samples.add(client.probe());
        due = std::max(due + plan.pace(), Clock::now());  // no burst follows a stall
        progress.show(plan, samples.size(), end - Clock::now());
    } while (!interrupted && (plan.iterations ? samples.size() < *plan.iterations : due < end));
}

}  // namespace tool::probe
