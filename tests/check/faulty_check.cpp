// weft-check with faults. In each of its checks rank 1 sends wrong data, and there are more that go wrong in other
// ways.

#include "check/program.hpp"
#include "check/stream.hpp"

#include <csignal>
#include <stdexcept>

namespace {

using namespace tool::check;

void sound(Trial& trial) {
    Stream::open(trial, {.sizes = fixed({8, 100'000})}).exchange();
}

void hang(Trial& trial) {
    if (trial.rank() != 1) return;
    weft::Request request;
    trial.worker().post_receive({trial.previous(), weft::Tag{7}}, trial.buffer(8), {.completion = request});
    trial.await("what nobody sends", request).throw_if_failed();
}

void throw_in_transfer(Trial& trial) {
    Stream::open(trial, {.sizes = fixed({largest_payload})}).send_all();
    if (trial.rank() == 1) throw std::runtime_error("this is the cause");
}

auto raising(int signal) {
    return [signal](Trial& trial) {
        if (trial.rank() == 1) std::raise(signal);
        sound(trial);
    };
}

/// As a provider that spins on a lock would.
void never_return(Trial& trial) {
    while (trial.rank() == 0) pause();
}

Checks faulty_checks() {
    Checks checks = all_checks();
    for (Check& check : checks) {
        check.run = [run = check.run](Trial& trial) {
            if (trial.rank() == 1) trial.payloads().corrupt();
            run(trial);
        };
    }
    checks.insert(checks.end(), {{"hangs", "", hang},
                                 {"throws", "", throw_in_transfer},
                                 {"cannot-open", "", sound, [](weft::Options& options) { options.workers = 0; }},
                                 {"stops", "", raising(SIGSTOP)},
                                 {"dies", "", raising(SIGKILL)},
                                 {"sticks", "", never_return},
                                 {"sound", "", sound}});
    return checks;
}

}  // namespace

int main(int argc, char** argv) {
    return run_program(argc, argv, faulty_checks);
}
