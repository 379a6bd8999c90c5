#include "api/instrumentation.hpp"

#include "api/clock_offset.hpp"
#include "bootstrap/host.hpp"
#include "trace/summary.hpp"
#include "trace/trace_events.hpp"

#include <unistd.h>

#include <utility>
#include <vector>

namespace weft::detail {

Instrumentation::Instrumentation(const Settings& resolved, Rank rank, Log log)
    : settings_(resolved), rank_(rank), log_(log), clock_(std::to_string(clock_identity())) {
    if (!resolved.trace->empty()) file_.emplace(*resolved.trace);
}

std::string Instrumentation::announcement() const {
    return clock_ + (file_ ? " traces" : "");
}

void Instrumentation::add_announcement(const std::string& announced) {
    any_rank_traces_ = any_rank_traces_ || announced.ends_with(" traces");
    clocks_differ_ = clocks_differ_ || announced.substr(0, announced.find(' ')) != clock_;
}

void Instrumentation::begin(Workers workers) {
    // Start recording before the first frame is sent, because both ends must number the control frames alike.
    if (file_ || *settings_.stats) {
        for (const Worker* const worker : workers) WorkerCore::of(*worker).record(file_ ? *settings_.trace_memory : 0);
        records_ = true;
    }
    if (aligns()) alignment_.first = measure_clock_offset(workers);
}

void Instrumentation::align_again(Workers workers) {
    if (aligns() && !alignment_.last) alignment_.last = measure_clock_offset(workers);
}

void Instrumentation::end(Workers workers) noexcept {
    if (!std::exchange(records_, false)) return;
    try {
        for (Worker* const worker : workers) {
            WorkerCore::of(*worker).stop_thread();
            WorkerCore::of(*worker).recorder()->finish();
            if (*settings_.stats) print_summary(*worker, workers.size() > 1);
        }
        if (file_) write_trace(workers);
    } catch (const std::exception& error) {
        log_.warn(error.what());
    }
}

void Instrumentation::print_summary(Worker& worker, bool has_siblings) const {
    WorkerCore& core = WorkerCore::of(worker);
    const Statistics counts = core.engine().statistics();
    std::vector<std::string> lines =
        summarise({counts, core.recorder()->spent(), settings_, core.wait_settings().oversubscribed});
    if (has_siblings) {
        for (std::string& line : lines) line = concat("worker ", worker.self().worker(), ": ", line);
    }
    log_.report(lines);
}

void Instrumentation::write_trace(Workers workers) {
    std::vector<const Recorder*> recorders;
    std::uint64_t dropped = 0;
    for (const Worker* const worker : workers)
        dropped += recorders.emplace_back(WorkerCore::of(*worker).recorder())->dropped();
    if (dropped != 0)
        log_.warn("the trace lacks its first ", dropped, " events. WEFT_TRACE_MEMORY makes room for more.");

    // A client and a server are each rank 0 of their own job, so the process id tells them apart in the trace.
    const bool alone = workers[0]->size() == workers.size();
    const std::uint32_t process = alone ? static_cast<std::uint32_t>(getpid()) : rank_.value();
    Engine& engine = WorkerCore::of(*workers[0]).engine();
    const TracedRank rank{.job = engine.peers().global_id().first,
                          .rank = rank_,
                          .process = process,
                          .name = concat(alone ? "process " : "rank ", process, " on ", host_name()),
                          .alignment = alignment_,
                          .workers = recorders,
                          .modules = engine.modules().parts.table};
    file_->append([&](const TraceFile::Add& add) { write_trace_events(rank, add); }, std::to_string(process),
                  WorkerCore::of(*workers[0]).wait_settings().connection_close_timeout, log_);
}

}  // namespace weft::detail
