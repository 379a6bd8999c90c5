#include "support/job.hpp"

#include "api/runtime_core.hpp"
#include "progress/worker_core.hpp"

#include <poll.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

struct weft::detail::RuntimeMaker {
    static std::unique_ptr<Runtime> make(std::unique_ptr<RuntimeCore> core) {
        return std::unique_ptr<Runtime>(new Runtime(std::move(core)));
    }
};

namespace test {

using Clock = std::chrono::steady_clock;

/// A barrier and an allgather between the threads of a job.
class Meeting {
public:
    explicit Meeting(std::uint32_t size) : size_(size), gathered_(size) {}

    std::uint64_t arrive() {
        const std::scoped_lock lock(mutex_);
        changed_.notify_all();
        return arrivals_++ / size_;
    }

    [[nodiscard]] bool is_over(std::uint64_t round) const { return arrivals_ / size_ > round; }

    void wait_for(std::uint64_t round) {
        std::unique_lock lock(mutex_);
        EXPECT(changed_.wait_for(lock, 2 * patience, [&] { return is_over(round); }));
    }

    void wait() { wait_for(arrive()); }

    void allgather(std::uint32_t rank, weft::Bytes mine, std::span<std::byte> all) {
        gathered_[rank] = mine;
        wait();
        auto next = all.begin();
        for (const weft::Bytes part : gathered_) next = std::copy(part.begin(), part.end(), next);
        wait();
    }

private:
    std::uint32_t size_;
    std::vector<weft::Bytes> gathered_;
    std::mutex mutex_;
    std::condition_variable changed_;
    std::atomic<std::uint64_t> arrivals_ = 0;
};

namespace {

std::string variable(const char* name, const char* fallback) {
    const char* const value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
    return value != nullptr ? value : fallback;
}

// The other ranks would wait for this one for ever, so there is no way back to Catch2.
[[noreturn]] void give_up(std::uint32_t rank, const char* what) {
    std::fprintf(stderr, "\nFAILED in \"%s\", on rank %u: %s\n", Catch::getResultCapture().getCurrentTestName().c_str(),
                 rank, what);
    std::_Exit(1);
}

class Launch {
public:
    explicit Launch(const JobOptions& options) : options_(options), meeting_(options.ranks) {
        if (options.network == nullptr && !options.backend && target().provider == "sim") {
            // Each test meets other quirks.
            const std::string name = Catch::getResultCapture().getCurrentTestName();
            own_network_.emplace(target().seed + std::hash<std::string>()(name) % 1000);
        }
    }

    [[nodiscard]] Mode mode() const { return options_.mode.value_or(target().mode); }
    Meeting& meeting() { return meeting_; }

    std::unique_ptr<weft::Runtime> make_runtime(std::uint32_t rank) {
        const auto allgather = [this, rank](auto mine, auto all) { meeting_.allgather(rank, mine, all); };
        weft::Options options{.settings = options_.settings,
                              .job = weft::Job{weft::Rank(rank), options_.ranks, allgather}};
        options.settings.progress = mode() == Mode::thread ? weft::Progress::thread : weft::Progress::manual;
        if (mode() == Mode::helper || mode() == Mode::epoll) options.settings.progress = weft::Progress::helper;
        const Path path = options_.network != nullptr || options_.backend ? Path::provider : target().path;
        const bool local = path == Path::local || (path == Path::mixed && rank < 2);
        if (!options.settings.local) options.settings.local = local ? weft::Local::on : weft::Local::off;
        if (path == Path::rails) options.settings.rails = "lo,lo";
        if (options_.adjust) options_.adjust(rank, options);

        auto* const network = own_network_ ? &*own_network_ : options_.network;
        if (network == nullptr && !options_.backend) {
            options.fabric.provider = target().provider;
            auto runtime = std::make_unique<weft::Runtime>(options);
            EXPECT_CONTAINS(runtime->provider().provider, target().provider);
            if (path == Path::local && runtime->size() > 1)
                EXPECT_EQ(runtime->worker().provider_to(weft::Rank(1)), "local");
            return runtime;
        }
        const auto backend = options_.backend ? options_.backend(rank) : network->backend();
        return weft::detail::RuntimeMaker::make(std::make_unique<weft::detail::RuntimeCore>(options, *backend));
    }

    void on_every_rank(const std::function<void(std::uint32_t)>& run) const {
        std::vector<std::jthread> threads;
        threads.reserve(options_.ranks);
        for (std::uint32_t rank = 0; rank < options_.ranks; ++rank) {
            threads.emplace_back([&, rank] {
                try {
                    run(rank);
                } catch (const std::exception& error) {
                    give_up(rank, error.what());
                }
            });
        }
    }

private:
    const JobOptions& options_;
    Meeting meeting_;
    std::optional<weft::detail::sim::Network> own_network_;
};

}  // namespace

const Target& target() {
    static const std::map<std::string, Mode> modes{{"manual", Mode::manual},
                                                   {"helper", Mode::helper},
                                                   {"thread", Mode::thread},
                                                   {"handlers", Mode::handlers},
                                                   {"epoll", Mode::epoll}};
    static const std::map<std::string, Path> paths{
        {"provider", Path::provider}, {"local", Path::local}, {"mixed", Path::mixed}, {"rails", Path::rails}};
    static const Target chosen{variable("TEST_PROVIDER", "sim"), paths.at(variable("TEST_PATH", "provider")),
                               modes.at(variable("TEST_MODE", "manual")), std::stoull(variable("TEST_SEED", "0"))};
    return chosen;
}

Member::Member(weft::Runtime& own, Meeting& meeting, Mode mode)
    : runtime(own),
      worker(own.worker()),
      rank(own.rank().value()),
      size(own.size()),
      next((rank + 1) % size),
      meeting_(meeting),
      mode_(mode) {}

void Member::start() {
    helper_kept_out_.reset();
    if (mode_ == Mode::handlers) worker.start({.run_handlers = true});
}

void Member::stop() {
    if (mode_ == Mode::handlers) worker.stop();
}

void Member::go_silent() {
    worker.stop();
    weft::detail::WorkerCore& core = weft::detail::WorkerCore::of(worker);
    if (core.is_private()) helper_kept_out_ = std::make_shared<weft::detail::WorkerGuard>(core.take_lock());
}

void Member::until(const std::function<bool()>& predicate) {
    if (mode_ != Mode::epoll) {
        EXPECT(worker.wait_until(predicate, patience));
        return;
    }
    const Clock::time_point deadline = Clock::now() + patience;
    pollfd readable{worker.descriptor(), POLLIN, 0};
    while (!predicate()) {
        EXPECT(Clock::now() < deadline);
        if (worker.progress() == 0 && !predicate() && worker.arm()) poll(&readable, 1, -1);
    }
    worker.push();
}

void Member::meet_while_progressing(bool active) {
    const std::uint64_t round = meeting_.arrive();
    while (active && !worker.wait_until([&] { return meeting_.is_over(round); }, 1ms)) {
    }
    meeting_.wait_for(round);
}

void Member::meet() {
    meeting_.wait();
}

void run_job(const JobOptions& options, const std::function<void(Member&)>& body) {
    Launch launch(options);
    launch.on_every_rank([&](std::uint32_t rank) {
        const std::unique_ptr<weft::Runtime> runtime = launch.make_runtime(rank);
        Member member(*runtime, launch.meeting(), launch.mode());
        try {
            body(member);
        } catch (const std::exception& error) {
            give_up(rank, error.what());  // before the runtime goes, and makes the others fail too
        }
    });
    SUCCEED("every rank's expectations held");
}

std::vector<std::string> startup_errors(const JobOptions& options) {
    Launch launch(options);
    std::vector<std::string> errors(options.ranks);
    launch.on_every_rank(
        [&](std::uint32_t rank) { errors[rank] = error_of([&] { launch.make_runtime(rank)->close(); }); });
    return errors;
}

weft::Settings minimal_settings() {
    return {.memory = 48 * 1024, .receive_buffers = 2, .receive_buffer_size = 2048};
}

}  // namespace test
