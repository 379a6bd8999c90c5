#pragma once

#include "check/check.hpp"
#include "check/report.hpp"
#include "common/session.hpp"
#include "common/test_data.hpp"

#include <exception>
#include <optional>
#include <string>

namespace tool::check {

/// Runs each check on a new runtime, so that a failure cannot affect the next check. The session's runtime only
/// bootstraps those and gathers the results.
class Runner {
public:
    /// `options` are those that every check starts from.
    Runner(Session& session, weft::Options options, Seconds deadline, Report& report);

    /// Collective. If the ranks lose each other it reports the check as failed, and throws.
    void run(const Check& check);

    /// Collective.
    void close();

private:
    void open(std::optional<Trial>& trial, const Check& check, Evidence& evidence);
    void perform(Trial& trial, const Check& check);

    /// Reports a check for which only this rank's result is available, and returns the message for standard error.
    std::string abandon(const Check& check, const Evidence& evidence, const std::string& cause);

    [[nodiscard]] Seconds step_timeout() const;

    Session& session_;
    Team& team_;
    weft::Options options_;
    Seconds deadline_;
    Report& report_;
    TestData data_{largest_payload, true};
    std::exception_ptr team_failure_;
};

}  // namespace tool::check
