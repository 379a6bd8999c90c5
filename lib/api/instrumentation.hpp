#pragma once

#include "progress/wait_policy.hpp"
#include "trace/alignment.hpp"
#include "trace/trace_file.hpp"

#include <weft/options.hpp>

#include <optional>
#include <string>

namespace weft::detail {

/// Implements WEFT_TRACE and WEFT_STATS for one runtime. Every rank has one, because all ranks take part in aligning
/// the clocks if any rank writes a trace.
class Instrumentation {
public:
    /// `resolved` must outlive this object. Throws if the trace file cannot be written.
    Instrumentation(const Settings& resolved, Rank rank, Log log);

    /// At start-up the ranks exchange their `announcement()`, and each passes all of them to `add_announcement`.
    [[nodiscard]] std::string announcement() const;
    void add_announcement(const std::string& announced);

    /// Starts recording. It is a collective call, made before the program can use the workers.
    void begin(Workers workers);

    /// Measures the clock offset a second time, to correct for drift. It is a collective call, made once the job has
    /// quiesced and its progress threads have stopped.
    void align_again(Workers workers);

    /// Writes the trace and the summary, once. No other thread may be using the workers. An error is only logged,
    /// because it must not fail a job that has done its work.
    void end(Workers workers) noexcept;

    [[nodiscard]] bool aligns() const noexcept { return any_rank_traces_ && clocks_differ_; }

private:
    void write_trace(Workers workers);
    void print_summary(Worker& worker, bool has_siblings) const;

    const Settings& settings_;
    Rank rank_;
    Log log_;
    std::optional<TraceFile> file_;
    std::string clock_;
    bool any_rank_traces_ = false;
    bool clocks_differ_ = false;
    bool records_ = false;
    Alignment alignment_;
};

}  // namespace weft::detail
