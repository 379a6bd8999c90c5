#pragma once

#include "engine/core/module.hpp"
#include "trace/alignment.hpp"
#include "trace/recorder.hpp"
#include "trace/trace_file.hpp"

#include <cstdint>
#include <span>
#include <string>

namespace weft::detail {

/// A rank's part of a trace.
struct TracedRank {
    std::uint64_t job = 0;
    Rank rank;
    std::uint32_t process = 0;  // the trace's "pid"
    std::string name;
    Alignment alignment;
    std::span<const Recorder* const> workers;
    const ModuleTable& modules;  // of any worker, for the names of frames
};

/// Writes the events that docs/tracing.md describes. Users keep these files, so a field keeps its name and meaning.
void write_trace_events(const TracedRank& rank, const TraceFile::Add& add);

}  // namespace weft::detail
