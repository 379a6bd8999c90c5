#include "rack.hpp"

#include "support/pattern.hpp"

#include <algorithm>
#include <barrier>
#include <thread>

namespace test {
namespace {

constexpr weft::Message<weft::Bytes> checked{100};

void on_threads(std::size_t count, const std::function<void(std::uint32_t)>& run) {
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (std::uint32_t index = 0; index < count; ++index) threads.emplace_back(run, index);
}

void keep_error(std::string& errors, const std::function<void()>& call) {
    try {
        call();
    } catch (const weft::Error&) {
        errors += error_of([] { throw; }) + '\n';
    }
}

}  // namespace

standin::Adapter roce(std::uint32_t host) {
    const std::string number = std::to_string(host + 1);
    const standin::Port port{.gids = {{"fe80::" + number, IBV_GID_TYPE_ROCE_V1},
                                      {"fe80::" + number},
                                      {"10.0.0." + number, IBV_GID_TYPE_ROCE_V1},
                                      {"10.0.0." + number}}};
    return {.name = "mlx5_" + std::to_string(host), .ports = {port}, .host = host};
}

standin::Adapter infiniband(std::uint32_t host) {
    standin::Adapter adapter = roce(host);
    adapter.ports[0].gids = {{"fe80::" + std::to_string(host + 1), IBV_GID_TYPE_IB}};
    adapter.ports[0].lid = static_cast<std::uint16_t>(host + 1);
    return adapter;
}

Ranks::Ranks(const Plan& plan) : errors(plan.ranks), arrived(plan.ranks), runtimes_(plan.ranks) {
    std::barrier<> meeting(plan.ranks);
    std::vector<weft::Bytes> parts(plan.ranks);
    on_threads(plan.ranks, [&](std::uint32_t rank) {
        const auto allgather = [&, rank](weft::Bytes mine, std::span<std::byte> all) {
            parts[rank] = mine;
            meeting.arrive_and_wait();
            auto next = all.begin();
            for (const weft::Bytes part : parts) next = std::copy(part.begin(), part.end(), next);
            meeting.arrive_and_wait();
        };
        weft::Options options{.settings = plan.settings, .job = weft::Job{weft::Rank(rank), plan.ranks, allgather}};
        if (plan.adjust) plan.adjust(rank, options);
        options.settings.backend = weft::Backend::verbs;
        options.settings.log = weft::LogLevel::off;  // many tests leave without closing
        standin::move_to_host(rank);
        keep_error(errors[rank], [&] { runtimes_[rank] = std::make_unique<weft::Runtime>(options); });
    });
    for (std::uint32_t rank = 0; rank < plan.ranks; ++rank) {
        if (!runtimes_[rank]) continue;
        (*this)[rank].on_error([this, rank](const std::exception_ptr& error) {
            keep_error(errors[rank], [&] { std::rethrow_exception(error); });
        });
        (*this)[rank].on(checked, [this, rank](weft::Peer /*source*/, weft::Bytes payload) {
            if (!matches(payload, payload.size())) errors[rank] += "a payload was damaged\n";
            ++arrived[rank];
        });
    }
}

weft::Runtime& Ranks::runtime(std::uint32_t rank) {
    if (!runtimes_[rank]) FAIL("rank " << rank << " did not start: " << errors[rank]);
    return *runtimes_[rank];
}

void Ranks::until(const std::function<bool()>& predicate) {
    const auto deadline = std::chrono::steady_clock::now() + 30s;
    while (!predicate()) {
        if (std::chrono::steady_clock::now() > deadline) FAIL("waited in vain. " << errors[0] << errors.back());
        for (std::uint32_t rank = 0; rank < runtimes_.size(); ++rank) (*this)[rank].progress();
    }
}

void Ranks::settle() {
    int idle_turns = 0;
    until([&] {
        const auto is_idle = [](const auto& runtime) { return runtime->worker().progress() == 0; };
        idle_turns = std::all_of(runtimes_.begin(), runtimes_.end(), is_idle) ? idle_turns + 1 : 0;
        return idle_turns == 8;
    });
}

void Ranks::send(std::uint32_t from, std::uint32_t to, std::size_t size, const weft::Completion& completion) {
    const weft::Bytes payload = payloads_.emplace_back(pattern(size, size));
    weft::Status status;
    until([&] {
        status = (*this)[from].try_send(weft::Rank(to), checked, payload, {.completion = completion});
        return !status.retry();
    });
    status.throw_if_failed();
}

void Ranks::exchange(std::size_t size) {
    const std::vector<std::size_t> before = arrived;
    weft::Counter sent;
    send(0, 1, size, sent);
    send(1, 0, size, sent);
    const auto is_sound = [&] { return errors[0].empty() && errors[1].empty() && sent.errors() == 0; };
    until([&] { return !is_sound() || (arrived[0] > before[0] && arrived[1] > before[1] && sent.successes() == 2); });
    CAPTURE(errors);
    REQUIRE(is_sound());
}

void Ranks::close() {
    on_threads(runtimes_.size(), [&](std::uint32_t rank) { keep_error(errors[rank], [&] { runtime(rank).close(); }); });
    CHECK(errors == std::vector<std::string>(errors.size()));
}

}  // namespace test
