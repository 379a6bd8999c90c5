#include "common/session.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <utility>
#include <vector>

namespace tool {
namespace {

Clock::time_point deadline_in(Seconds timeout) {
    return Clock::now() + std::chrono::duration_cast<Clock::duration>(timeout);
}

}  // namespace

Session::Session(const Start& start, weft::Options options, const TestSpec& spec)
    : way_(start.way()), options_(std::move(options)) {
    if (way_ == Start::Way::job) {
        join_job();
        return;
    }
    options_.job = weft::Job{};  // alone, even under a launcher, which can so start many clients
    try {
        if (way_ == Start::Way::server) {
            serve(start, spec);
        } else {
            join_as_client(start, spec);
        }
    } catch (const Refusal&) {
        disconnect();
        throw;
    }
}

// A job's collectives involve every worker, so they can coordinate the test only if each rank has one worker.
void Session::join_job() {
    Opened& first = first_.emplace(options_);
    if (options_.workers == 1) {
        first.team = std::make_unique<JobTeam>(first.waiter);
        return;
    }
    std::vector<weft::Peer> ranks(first.runtime.size());
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) ranks[rank] = weft::Rank(rank);
    keep(std::make_unique<StarTeam>(first.waiter, first.runtime.rank().value(), 0, std::move(ranks)));
}

void Session::serve(const Start& start, const TestSpec& spec) {
    const Clock::time_point deadline = start.timeout ? deadline_in(*start.timeout) : no_deadline;
    const std::string host = start.listen_host.value_or("");
    options_.connections.listen = address_of(host, start.port_to_listen());
    const std::uint16_t port = first_.emplace(options_).runtime.port();
    fmt::print(stderr, "{}: waiting for a client on port {}\n", spec.tool, port);

    acceptor_.emplace(spec, options_.settings.wait);
    while (const std::optional<weft::Wait> wait = acceptor_->await_first(first_->waiter, deadline)) {
        disconnect();
        options_.settings.wait = wait;
        options_.connections.listen = address_of(host, port);
        first_.emplace(options_);
    }
    keep(acceptor_->await_all(first_->waiter, deadline));
}

void Session::join_as_client(const Start& start, const TestSpec& spec) {
    server_address_ = address_of(*start.host, start.port_to_connect());
    options_.connections.remote = !is_loopback(*start.host);
    Waiter& waiter = first_.emplace(options_).waiter;
    keep(join_server(waiter, server_address_, spec, deadline_in(start.timeout.value_or(default_client_timeout))));
}

void Session::keep(std::unique_ptr<StarTeam> team) {
    star_ = team.get();
    first_->team = std::move(team);
}

// Closing delivers the last reply. If it fails, the other end has already gone, and there is nobody to tell.
void Session::disconnect() {
    try {
        first_->runtime.close();
    } catch (const weft::Error&) {
        return;
    }
}

weft::Peer Session::reach(Waiter& from, std::uint16_t worker) const {
    if (way_ == Start::Way::job) return {weft::Rank(0), worker};
    weft::Request request;
    const weft::Peer peer = from.worker().connect(server_address_, {.worker = worker, .completion = request});
    from.await(request);
    return peer;
}

// A thread keeps polling the connection's worker, to notice when the other end dies and to refuse further clients.
void Session::become_job() {
    if (way_ == Start::Way::job) return;
    Opened& job =
        job_.emplace(weft::Options{.settings = options_.settings, .fabric = options_.fabric, .job = star_->as_job()});
    job.team = std::make_unique<JobTeam>(job.waiter);
    first_->waiter.use_own_epoll();
    watch_.emplace(first_->waiter, job.waiter);
}

void Session::close() {
    if (job_) {
        job_->runtime.close();
        watch_.reset();
        job_->waiter.throw_if_interrupted();
    }
    if (star_ != nullptr) star_->leave();
    first_->runtime.close();
}

}  // namespace tool
