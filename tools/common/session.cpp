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

Session::Session(const Start& start, weft::Options options, const Agenda& agenda)
    : way_(start.way()), options_(std::move(options)) {
    if (way_ == Start::Way::job) {
        join_job();
        return;
    }
    options_.job = weft::Job{};  // alone, even under a launcher, which can so start many clients
    try {
        if (way_ == Start::Way::server) {
            serve(start, agenda);
        } else {
            visit(start, agenda);
        }
    } catch (const Refusal&) {
        hang_up();
        throw;
    }
}

// A job's collectives need all of its workers, so they serve only where each rank has one.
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

void Session::serve(const Start& start, const Agenda& agenda) {
    const Clock::time_point deadline = start.timeout ? deadline_in(*start.timeout) : no_deadline;
    const std::string host = start.listen_host.value_or("");
    options_.connections.listen = address_of(host, start.port_to_listen());
    const std::uint16_t port = first_.emplace(options_).runtime.port();
    fmt::print(stderr, "{}: waiting for a client on port {}\n", agenda.tool, port);

    reception_.emplace(agenda, options_.settings.wait);
    while (const std::optional<weft::Wait> wait = reception_->await_first(first_->waiter, deadline)) {
        hang_up();
        options_.settings.wait = wait;
        options_.connections.listen = address_of(host, port);
        first_.emplace(options_);
    }
    keep(reception_->await_all(first_->waiter, deadline));
}

void Session::visit(const Start& start, const Agenda& agenda) {
    server_address_ = address_of(*start.host, start.port_to_connect());
    options_.connections.remote = !is_loopback(*start.host);
    Waiter& waiter = first_.emplace(options_).waiter;
    keep(join_server(waiter, server_address_, agenda, deadline_in(start.timeout.value_or(default_client_timeout))));
}

void Session::keep(std::unique_ptr<StarTeam> team) {
    star_ = team.get();
    first_->team = std::move(team);
}

// Closing delivers the last answer. If that fails the other end has gone, which changes nothing here.
void Session::hang_up() {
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

// A thread keeps the connection's worker going: it tells when the other end dies, and turns further clients away.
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
    if (star_ != nullptr) star_->part();
    first_->runtime.close();
}

}  // namespace tool
