#pragma once

#include "runtime/idler.hpp"
#include "trace/alignment.hpp"
#include "trace/trace_file.hpp"

#include <weft/options.hpp>

#include <optional>
#include <string>

namespace weft::detail {

/// A runtime's part in the `trace` and `stats` settings. Every rank has one, since all take part in aligning clocks
/// if any has a trace.
class Observation {
public:
    /// The settings must outlive it. Throws if the trace cannot be written.
    Observation(const Settings& resolved, Rank rank, Log log);

    /// What this rank tells the others, and then what each of them has told.
    [[nodiscard]] std::string announcement() const;
    void hear(const std::string& announced);

    /// Collective, before the program has the workers.
    void begin(Workers workers);

    /// Collective, once the job is quiet and its progress threads have stopped.
    void align_again(Workers workers);

    /// Writes the trace and the summary, once. No other thread may be using the workers. Trouble is a warning, since
    /// it must not fail a job that has done its work.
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
