#pragma once

#include "bench/pair_schedule.hpp"
#include "bench/result.hpp"
#include "bench/weft_backend.hpp"
#include "common/session.hpp"

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace tool::bench {

/// Runs a test of two ranks between every two of a job. Its calls are collective.
class Pairs {
public:
    Pairs(Session& session, const Test& test, Plan plan);

    /// Returns the links in rank order on rank 0, and nothing on the other ranks.
    std::vector<Link> measure(std::size_t size);

private:
    /// One pair's result, as its lower rank reports it.
    struct Finding {
        Pair pair;
        Result result;
        bool is_local = false;
    };

    /// Measures this rank's pair, if it has one in this step, and returns the results of all pairs.
    std::vector<Finding> take_step(std::optional<Pair> own, std::size_t size);
    void judge(std::vector<Link>& links, std::size_t size);
    [[nodiscard]] Link link_of(const Finding& finding) const;

    Session& session_;
    const Test& test_;
    Plan plan_;
    std::vector<std::string> hosts_;
    PairSchedule schedule_;
};

}  // namespace tool::bench
