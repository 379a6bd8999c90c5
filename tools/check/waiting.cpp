// The ways of waiting and of making progress.

#include "check/check.hpp"
#include "check/stream.hpp"
#include "check/window.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

namespace tool::check {
namespace {

Sizes sizes_to_wait_for(const Link& /*link*/) {
    return {8, 8, 300, 300, 100'000, 100'000};
}

/// Delays the odd and the even ranks in turn, for long enough that the next rank stops spinning and must be woken.
void dawdle(const Trial& trial, std::size_t round) {
    if ((trial.rank() + round) % 2 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(3));
}

void take_turns(Trial& trial, Stream& stream) {
    for (std::size_t round = 0; round < stream.outgoing().size(); ++round) {
        dawdle(trial, round);
        stream.send(round);
        stream.await(round);
    }
}

void wait_for_messages(Trial& trial) {
    take_turns(trial, Stream::open(trial, {.sizes = sizes_to_wait_for}));
}

auto waiting_by(weft::Wait wait) {
    return [wait](weft::Options& options) { options.settings.wait = wait; };
}

void wait_in_own_epoll(Trial& trial) {
    trial.wait_in_epoll();
    wait_for_messages(trial);
    if (trial.inward().is_local() || trial.runtime().provider().wait_descriptor) return;
    trial.evidence().note("without a wait descriptor, weft polls");
}

// Only one of the two gets a message in each turn, so the sleep must end for either.
void wait_on_two_workers(Trial& trial) {
    Stream& up = Stream::open(trial, {.sizes = sizes_to_wait_for, .sending_worker = 0, .receiving_worker = 1});
    Stream& down = Stream::open(trial, {.sizes = sizes_to_wait_for, .sending_worker = 1, .receiving_worker = 0});
    take_turns(trial, up);
    take_turns(trial, down);
}

// A rank makes no progress of its own until its get has ended, so only its thread can have fetched the data.
void progress_by_thread(Trial& trial) {
    constexpr std::size_t size = 300'000;
    Window& window = Window::open(trial, size);
    std::ranges::copy(trial.payloads().mine(0, size), window.memory().begin());
    window.connect();

    const std::span<std::byte> copy = trial.buffer(size);
    weft::Request request;
    window.get(0, copy, {.completion = request});
    while (request.status().pending()) {
        if (trial.time_left() == weft::Timeout::zero()) trial.give_up("the progress threads to finish a get");
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    request.status().throw_if_failed();
    trial.evidence().expect_bytes("a get from rank " + std::to_string(trial.next().value()),
                                  trial.payloads().of(trial.next(), 0, size), copy);
    window.close();
}

void handlers_on_thread(Trial& trial) {
    const auto note_thread = [&trial, program = std::this_thread::get_id()](
                                 std::size_t /*number*/, const weft::Delivery& /*delivery*/, weft::Bytes /*payload*/) {
        trial.evidence().expect(std::this_thread::get_id() != program, "a handler ran on the program's own thread");
    };
    Stream& stream = Stream::open(trial, {.sizes = sizes_to_wait_for, .inspect = note_thread});
    trial.worker().start({.run_handlers = true});
    take_turns(trial, stream);
}

}  // namespace

Checks waiting_checks() {
    return {
        {"wait-spin", "a wait that spins", wait_for_messages, waiting_by(weft::Wait::spin)},
        {"wait-yield", "a wait that yields", wait_for_messages, waiting_by(weft::Wait::yield)},
        {"wait-sleep", "a wait that sleeps is woken", wait_for_messages, waiting_by(weft::Wait::sleep)},
        {"wait-adaptive", "a wait that spins, and then sleeps", wait_for_messages, waiting_by(weft::Wait::adaptive)},
        {"epoll", "the worker's descriptor wakes the program's own epoll", wait_in_own_epoll},
        {"several-workers", "one sleeping wait serves two workers", wait_on_two_workers,
         [](weft::Options& options) {
             options.workers = 2;
             options.settings.wait = weft::Wait::sleep;
         }},
        {"progress-thread", "progress threads move data while the program makes no calls", progress_by_thread,
         [](weft::Options& options) { options.settings.progress = weft::Progress::thread; }},
        {"handler-thread", "handlers run on the progress thread when asked to", handlers_on_thread},
    };
}

}  // namespace tool::check
