#include "progress/worker_timers.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

constexpr std::chrono::milliseconds tick_period{90};  // a little less than the longest sleep

// A wait for a message from any source names no peer to monitor. So every rank is monitored by this many others from
// the start, and a failure that they detect reaches the rest through the job's collectives.
constexpr std::uint32_t successors_monitored = 16;

}  // namespace

void WorkerTimers::begin(MonitorPorts* monitor_ports, const StatusQuery* status_query, Log log) {
    const PeerTable& peers = engine_.peers();
    const std::uint32_t workers = peers.workers_per_rank();
    if (monitor_ports != nullptr) {
        failure_detector_.emplace(*monitor_ports, workers, log);
        progress_probe_.emplace(*monitor_ports, peers.global_id().first, peers.self(), workers);
    }
    status_query_ = status_query;
    next_tick_ = Clock::roughly_now() + tick_period;
    for (std::uint32_t step = 1; step <= std::min(successors_monitored, peers.size() / workers - 1); ++step) {
        monitor((peers.self() + step * workers) % peers.size());
    }
}

std::size_t WorkerTimers::run_due(Attendance attendance) {
    if (simulator != nullptr) {
        monitor_newly_used();
        if (attendance == Attendance::program) simulator->take_turn();
    }
    const Instant now = Clock::now();
    engine_.set_time(now.time_since_epoch());
    if (now >= next_tick_) tick(now, attendance);
    return engine_.ops().expire(engine_.time());
}

void WorkerTimers::tick(Instant now, Attendance attendance) {
    next_tick_ = now + tick_period;
    transport_.tick();
    monitor_newly_used();
    engine_.tick();
    if (simulator == nullptr) check_connections();
    if (status_query_ != nullptr && status_query_->is_pending()) answer_status_query(attendance);
    if (!failure_detector_) return;
    // Failures are declared one tick after they are detected, so that the peer's last frames are received first.
    std::erase_if(failures_, [&](const FailureDetector::Failure& failed) { return declare_failed(failed); });
    for (FailureDetector::Failure& failed : failure_detector_->check(now)) failures_.push_back(std::move(failed));
}

// A provider that cannot make a connection says "try again" for ever, just as it does while the peer is stopped.
void WorkerTimers::check_connections() {
    const std::vector<PeerIndex> refused = engine_.check_refusals();
    if (!progress_probe_) return;
    PeerTable& peers = engine_.peers();
    for (const PeerIndex peer : progress_probe_->tick(refused)) {
        peers.fail(
            peers.at(peer),
            concat(transport_.info().provider, " makes no connection to it from ", name_of(peers.global_id().second),
                   ", although both are making progress. Give all ranks the same FI_* variables, such as "
                   "FI_OFI_RXM_BUFFER_SIZE, and check that no firewall blocks the provider."));
    }
}

// Fails all of the rank's workers. Returns false, to be called again, if frames from the rank are still arriving.
bool WorkerTimers::declare_failed(const FailureDetector::Failure& failed) {
    const std::uint32_t workers = engine_.peers().workers_per_rank();
    const PeerIndex first = failed.rank * workers;
    for (PeerIndex peer = first; peer < first + workers; ++peer) {
        const auto& liveness = engine_.peers().at(peer).liveness;
        if (liveness.heard_ever && engine_.time() - liveness.heard_at < tick_period / 2) return false;
    }
    for (PeerIndex peer = first; peer < first + workers; ++peer) {
        engine_.liveness().on_peer_gone(engine_.peers().at(peer), failed.cause);
    }
    return true;
}

void WorkerTimers::monitor(PeerIndex peer) {
    const Rank rank = engine_.peers().peer_at(peer).rank();
    if (rank == engine_.peers().global_id().second.rank() || transport_.monitor(peer)) return;
    if (failure_detector_) failure_detector_->monitor(rank.value());
}

void WorkerTimers::monitor_newly_used() {
    for (const PeerIndex peer : engine_.peers().take_newly_used()) monitor(peer);
}

Explanation WorkerTimers::explain() {
    Explanation explanation = engine_.explain();
    connection_manager_.explain(explanation);
    return explanation;
}

void WorkerTimers::answer_status_query(Attendance attendance) {
    Explanation explanation = explain();
    if (attendance == Attendance::helper) explanation.note("the program is not making progress on this worker");
    std::vector<std::string> lines = explanation.lines();
    if (engine_.peers().workers_per_rank() > 1) {
        for (std::string& line : lines)
            line = concat("worker ", engine_.peers().global_id().second.worker(), ": ", line);
    }
    std::exchange(status_query_, nullptr)->answer(explanation.awaited(), lines);
}

Instant WorkerTimers::prepare_to_sleep() {
    const Instant deadline(engine_.ops().next_deadline());
    if (simulator == nullptr) return std::min(deadline, connection_manager_.next_alarm());
    monitor_newly_used();
    return engine_.needs_tick() ? std::min(deadline, next_tick_) : deadline;
}

}  // namespace weft::detail
