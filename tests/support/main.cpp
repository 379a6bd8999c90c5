// Runs the tests with a deadline for each, and reports them in TAP, which Meson counts case by case.

#if WEFT_CATCH_VERSION >= 3
#include <catch2/catch_session.hpp>
#include <catch2/catch_test_case_info.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
using ListenerBase = Catch::EventListenerBase;
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
using ListenerBase = Catch::TestEventListenerBase;
#endif

#include "support/catch.hpp"

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string>

namespace {

constexpr unsigned seconds_for_a_test = 240;

std::array<char, 512> late_notice{};
std::string skip_reason;
FILE* tap = nullptr;

extern "C" void on_deadline(int /*signal*/) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, late_notice.data(), std::strlen(late_notice.data()));
    _exit(1);
}

class Tap final : public ListenerBase {
public:
    using ListenerBase::ListenerBase;

    void testCaseStarting(const Catch::TestCaseInfo& info) override {
        name_ = info.name;
        skip_reason.clear();
        std::snprintf(late_notice.data(), late_notice.size(), "\npast its deadline: %s\n", name_.c_str());
        alarm(seconds_for_a_test);
    }

    void testCaseEnded(const Catch::TestCaseStats& stats) override {
        alarm(0);
        std::fprintf(tap, "%s %d - %s%s%s\n", stats.totals.assertions.allOk() ? "ok" : "not ok", ++count_,
                     name_.c_str(), skip_reason.empty() ? "" : " # SKIP ", skip_reason.c_str());
        std::fflush(tap);
    }

    void testRunEnded(const Catch::TestRunStats& /*stats*/) override {
        std::fprintf(tap, "1..%d\n", count_);
        std::fflush(tap);
    }

private:
    std::string name_;
    int count_ = 0;
};

}  // namespace

CATCH_REGISTER_LISTENER(Tap)

void test::skip(std::string_view reason) {
    skip_reason = reason;
}

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): Catch2 catches what the tests throw
    // Standard output is for TAP alone, so Catch2's own report goes to standard error.
    tap = fdopen(dup(STDOUT_FILENO), "w");
    dup2(STDERR_FILENO, STDOUT_FILENO);
    std::signal(SIGALRM, on_deadline);
    return Catch::Session().run(argc, argv);
}
