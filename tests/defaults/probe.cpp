// Jobs of real processes under default settings: `defaults-probe NAME`. A rank throws if it finds something wrong.

#include "support/stopped.hpp"

#include <weft/runtime.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>
#include <vector>

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using weft::Rank;

constexpr weft::Message<std::uint64_t> number{1};
constexpr weft::Message<weft::Bytes> data{2};
constexpr weft::Call<void, void> ping{3};

void require(bool holds, const std::string& otherwise) {
    if (!holds) throw std::runtime_error(otherwise);
}

void await(const std::function<bool()>& condition, const std::string& what) {
    for (const Clock::time_point end = Clock::now() + 100s; !condition(); std::this_thread::sleep_for(1ms)) {
        require(Clock::now() < end, "waited in vain for " + what);
    }
}

// Files are how the ranks meet outside weft.
void touch(const std::string& name) {
    const std::ofstream file(name);
}

void await_file(const std::string& name) {
    await([&] { return std::filesystem::exists(name); }, name);
}

bool is_launched_as(std::string_view rank) {
    const char* const own = std::getenv("WEFT_RANK");  // NOLINT(concurrency-mt-unsafe)
    return own != nullptr && own == rank;
}

template <class Call>
weft::Code code_of(Call call) {
    try {
        call();
    } catch (const weft::Error& error) {
        std::printf("%s\n", error.what());
        return error.code();
    }
    return weft::Code::done;
}

// Rank 0 posts, and then stays outside weft until rank 1 has got everything from it.
void absent() {
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    std::vector<std::byte> memory(300'000, std::byte{7});
    weft::Region region = worker.register_memory(memory);
    std::uint64_t handled = 0;
    worker.on(number, [&](weft::Peer /*source*/, std::uint64_t /*value*/) { ++handled; });
    worker.on(data, [&](weft::Peer /*source*/, weft::Bytes /*bytes*/) { ++handled; });
    const std::vector<weft::Descriptor> regions = worker.allgather(region.descriptor());
    if (runtime.rank() == Rank(0)) {
        std::uint64_t word = 0;
        worker.get(regions[1], 0, weft::memory_of(word));
        worker.send(Rank(1), data, memory, {.completion = [&](const weft::Status& /*status*/) { ++handled; }});
        for (std::uint64_t value = 0; value < 3; ++value) worker.send(Rank(1), number, value);
        await_file("served");
        require(handled == 0, "the helper has run the program's code");
    } else {
        worker.wait_until([&] { return handled == 4; });
        std::vector<std::byte> copy(memory.size());
        worker.get(regions[0], 0, copy);
        require(copy == memory, "the get is wrong");
        worker.send(Rank(0), number, 0);
        worker.flush();
        region.close();
        touch("served");
    }
    runtime.close();
}

// Rank 0 makes no progress for many of the helper's periods, so the helper keeps taking the cursors that it appends to.
void appending() {
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    std::uint64_t count = 0;
    worker.on(number,
              [&](weft::Peer /*source*/, std::uint64_t value) { require(value == count++, "a message is wrong"); });
    for (const Clock::time_point end = Clock::now() + 1s; runtime.rank() == Rank(0) && Clock::now() < end; ++count) {
        worker.send(Rank(1), number, count);
        if (count % 3 == 0) static_cast<void>(worker.peek({}));
        for (const Clock::time_point next = Clock::now() + 5us; Clock::now() < next;) {
        }
    }
    worker.quiesce();
    require(worker.sum(count) == 2 * count, "a message is lost");
    runtime.close();
}

// Prints the helper's mask of blocked signals, and then exits with the runtime alive and its helper at work.
void exiting() {
    static auto* const runtime = new weft::Runtime;
    weft::Worker& worker = runtime->worker();
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::ifstream status(task.path() / "status");
        bool is_helper = false;
        for (std::string line; std::getline(status, line);) {
            is_helper = is_helper || line == "Name:\tweft-helper";
            if (is_helper && line.starts_with("SigBlk:")) std::puts(line.c_str());
        }
    }
    worker.send(worker.self(), weft::Tag{0}, {});
    await([&] { return worker.statistics().tagged_held == 1; }, "the helper");
}

void child_exits() {
    static weft::Runtime runtime;
    static std::uint64_t exposed = 0;
    static const weft::Region region = runtime.worker().register_memory(weft::memory_of(exposed));
    static const std::unique_ptr<weft::Group> group = runtime.worker().split(0U);
    weft::Worker& worker = runtime.worker();
    const weft::Descriptor other = worker.allgather(region.descriptor())[1 - worker.index()];
    const weft::Atomic<std::uint64_t> add{weft::AtomicOp::add, 1};
    require(worker.fetch_atomic(other, 0, add) == 0, "the first atomic is wrong");
    worker.barrier();
    const pid_t child = fork();
    if (child == 0) std::exit(0);  // NOLINT(concurrency-mt-unsafe)
    int status = -1;
    waitpid(child, &status, 0);
    require(status == 0, "the child has failed");
    static_cast<void>(worker.wait_until([] { return false; }, 400ms));  // long enough to be taken for dead
    require(worker.fetch_atomic(other, 0, add) == 1 && group->sum(1) == 2, "the job is damaged");
    runtime.close();
}

// Rank 1 is killed while rank 0 reads from it, and a child of its own lives on. A parent keeps it a zombie.
template <bool Spawns>
void child_survives() {
    if (is_launched_as("1") && fork() != 0) {
        await_file("noticed");
        return;
    }
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    std::vector<std::byte> memory(8 << 20);
    const weft::Region region = worker.register_memory(memory);
    const weft::Descriptor victim = worker.allgather(region.descriptor())[1];
    if (runtime.rank() == Rank(1)) {
        await_file("reading");
        const char* const child = "timeout 150 sh -c 'until [ -e noticed ]; do sleep 0.1; done' &";
        // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c,concurrency-mt-unsafe)
        if (Spawns) require(std::system(child) == 0, "no child");
        if (Spawns || fork() != 0) static_cast<void>(std::raise(SIGKILL));
        await_file("noticed");
        _exit(0);
    }
    worker.get(victim, 0, memory);
    touch("reading");
    const Clock::time_point start = Clock::now();
    const weft::Code code = code_of([&] {
        for (;;) worker.get(victim, 0, memory);
    });
    touch("noticed");
    require(code == weft::Code::peer_failed && Clock::now() - start < 5s, "the death was not noticed in time");
}

// Rank 0 destroys its runtime when only a part of a get has arrived.
void leaves_in_a_get() {
    std::vector<std::byte> memory(64 << 20);
    weft::Runtime runtime({.settings = {.log = weft::LogLevel::off}});
    weft::Worker& worker = runtime.worker();
    if (runtime.rank() == Rank(1)) std::ranges::fill(memory, std::byte{7});
    const weft::Region region = runtime.rank() == Rank(1) ? worker.register_memory(memory) : weft::Region();
    const weft::Descriptor source = worker.allgather(region.descriptor())[1];
    if (runtime.rank() == Rank(1)) {
        require(code_of([&] { worker.wait_until([] { return false; }); }) == weft::Code::peer_failed, "no failure");
        return;
    }
    weft::Request request;
    worker.get(source, 0, memory, {.completion = request});
    worker.wait_until([&] { return memory[0] == std::byte{7}; });
}

void never_connects() {
    setenv("FI_OFI_RXM_BUFFER_SIZE", is_launched_as("0") ? "16384" : "32768", 1);  // NOLINT(concurrency-mt-unsafe)
    weft::Runtime runtime;
    require(code_of([&] { runtime.worker().barrier(); }) == weft::Code::peer_failed, "the barrier did not fail");
}

// Most workers never poll, and each is sent as much as it takes.
void idle_workers() {
    constexpr std::uint16_t workers = 40;
    weft::Runtime runtime({.settings = {.progress = weft::Progress::manual, .memory = 1 << 20}, .workers = workers});
    for (std::uint16_t index = 0; index < workers; ++index)
        runtime.worker(index).on(data, [](weft::Peer /*source*/, weft::Bytes /*bytes*/) {});
    weft::Worker& worker = runtime.worker();
    int calls = 0;
    worker.on(ping, [&](weft::Peer /*source*/) { ++calls; });
    if (runtime.rank() == Rank(0)) {
        const std::vector<std::byte> bytes(1000);
        for (std::uint32_t member = 1; member < worker.size(); ++member) {
            const weft::Peer peer = worker.member(member);
            for (int count = 0; peer != Rank(1) && count < 12 && worker.try_send(peer, data, bytes).accepted(); ++count)
                worker.push();
        }
        worker.send(Rank(1), data, bytes, {.timeout = 20s});
        worker.call(Rank(1), ping, {}, {.timeout = 20s});
    } else {
        worker.wait_until([&] { return calls != 0; });
    }
    runtime.close();
}

// Rank 0 sends a burst and closes, while rank 1 has sent itself the signal. It prints how long close() took.
template <int Signal>
void close_after_burst() {
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    constexpr std::uint64_t count = 20'000;
    std::uint64_t handled = 0;
    worker.on(number, [&](weft::Peer /*source*/, std::uint64_t /*value*/) { ++handled; });
    worker.on_error([](const std::exception_ptr& /*error*/) {});
    const pid_t other = worker.allgather(getpid())[1];
    if (runtime.rank() == Rank(1)) {
        await_file("sending");
        static_cast<void>(std::raise(Signal));
        runtime.close();
        require(handled == count, "the burst was lost");
        return;
    }
    for (std::uint64_t value = 0; value < count; ++value) worker.send(Rank(1), number, value);
    touch("sending");
    if (Signal == SIGSTOP) await([&] { return test::is_stopped(other); }, "rank 1 to stop");
    const Clock::time_point start = Clock::now();
    const std::jthread waker([&] {
        if (Signal != SIGSTOP) return;
        std::this_thread::sleep_until(start + 2s);
        kill(other, SIGCONT);
    });
    const weft::Code code = code_of([&] { runtime.close(); });
    std::printf("%s %.2f\n", std::string(weft::to_string(code)).c_str(),
                std::chrono::duration<double>(Clock::now() - start).count());
}

// Rank 1 puts to rank 0 without end, and the test cuts their link. Rank 0 takes its memory back, and the link returns.
void lost_host() {
    weft::Runtime runtime({.settings = {.log = weft::LogLevel::off}});
    weft::Worker& worker = runtime.worker();
    std::vector<std::byte> memory(32 << 20, std::byte{7});
    weft::Region region = worker.register_memory(memory);
    const weft::Descriptor target = worker.allgather(region.descriptor())[0];
    worker.on_error([](const std::exception_ptr& /*error*/) {});
    if (runtime.rank() == Rank(1)) {
        weft::Counter ended;
        worker.put(target, 0, memory);
        for (int count = 0; count < 50; ++count) worker.put(target, 0, memory, {.completion = ended});
        worker.push();
        touch("putting");
        await_file("checked");
        _exit(0);
    }
    worker.wait_until([&] { return worker.status(Rank(1)).failed(); });
    region.close();
    std::ranges::fill(memory, std::byte{0});
    touch("reused");
    await_file("mended");
    static_cast<void>(worker.wait_until([] { return false; }, 3s));
    touch("checked");
    require(std::ranges::count(memory, std::byte{0}) == std::ssize(memory), "a failed peer has written to the memory");
}

// Each rank keeps other groups than its neighbour, until it has as many as a worker can.
void many_groups() {
    weft::Runtime runtime;
    weft::Worker& worker = runtime.worker();
    constexpr std::size_t most = 65'535;
    std::vector<std::unique_ptr<weft::Group>> kept;
    for (std::size_t round = 0; round < 2 * (most - 1); ++round) {
        std::unique_ptr<weft::Group> group = worker.split(0U);
        if (round % 2 == worker.index()) kept.push_back(std::move(group));
    }
    kept.push_back(worker.split(0U));
    require(kept.size() == most && kept.back()->sum(1) == 2, "the last group does not work");
    require(code_of([&] { static_cast<void>(worker.split(0U)); }) == weft::Code::invalid_argument, "there is no limit");
    runtime.close();
}

}  // namespace

int main(int argc, char** argv) try {
    const std::map<std::string, void (*)()> jobs{{"absent", absent},
                                                 {"appending", appending},
                                                 {"exiting", exiting},
                                                 {"child-exits", child_exits},
                                                 {"child-survives", child_survives<false>},
                                                 {"spawned-child-survives", child_survives<true>},
                                                 {"leaves-in-a-get", leaves_in_a_get},
                                                 {"never-connects", never_connects},
                                                 {"idle-workers", idle_workers},
                                                 {"close-stopped", close_after_burst<SIGSTOP>},
                                                 {"close-killed", close_after_burst<SIGKILL>},
                                                 {"lost-host", lost_host},
                                                 {"many-groups", many_groups}};
    jobs.at(argc == 2 ? argv[1] : "")();
} catch (const std::exception& error) {
    std::fprintf(stderr, "defaults-probe: %s\n", error.what());
    return 1;
}
