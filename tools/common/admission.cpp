#include "common/admission.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <stdexcept>
#include <utility>

namespace tool {
namespace {

/// The argument is a count of seats in 32 bits, a line that names the test, and the options.
constexpr weft::Call<std::span<const char>, Verdict> apply{first_reserved_id + 1};

struct Role {
    std::uint32_t own = 0;
    std::uint32_t server = 0;  // the last
};
constexpr weft::Message<Role> welcome{first_reserved_id + 2};

std::string title_of(const Agenda& agenda) {
    return fmt::format("{} {} of version {}", agenda.tool, agenda.test, WEFT_VERSION);
}

std::string application_of(const Agenda& agenda) {
    std::string text(sizeof(agenda.seats), '\0');
    std::memcpy(text.data(), &agenda.seats, sizeof(agenda.seats));
    text += title_of(agenda) + '\n' + agenda.options;
    if (text.size() <= longest_application) return text;
    throw std::runtime_error(
        fmt::format("the options take more than the {} bytes that a server reads", longest_application));
}

/// What a client has heard from the server. Its callbacks share it, since they stay when it is given up.
struct Visit {
    weft::Peer server;
    std::string application;
    Verdict verdict;
    std::optional<Role> role;
    std::optional<weft::Status> left;
};

/// False if the server has closed the connection without admitting this client, and may open again.
bool try_to_enter(Waiter& waiter, const std::string& address, Visit& visit, Clock::time_point deadline) {
    weft::Worker& worker = waiter.worker();
    visit.left.reset();
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());  // an error may quote it
    visit.server = worker.connect(address, {.timeout = std::max<weft::Timeout>(left, {})});

    weft::Request request;
    weft::Status status;
    try {
        worker.call(visit.server, apply, visit.application, {.result = &visit.verdict, .completion = request});
        // Even a client that connects at its last moment is owed an answer.
        waiter.until([&] { return !request.status().pending(); }, std::max(deadline, Clock::now() + grace));
        status = request.status();
    } catch (const weft::Error& error) {
        status = {error.code(), error.what()};
    }
    if (status.code() == weft::Code::peer_failed && Clock::now() < deadline) return false;
    if (!status.done()) {
        throw std::runtime_error(fmt::format("the server at {} gave no answer, and may be another program: {}", address,
                                             status.pending() ? "the time ran out" : status.message()));
    }
    if (visit.verdict.kind == Verdict::admitted) return true;
    if (visit.verdict.kind == Verdict::come_again && waiter.until([&] { return visit.left.has_value(); }, deadline)) {
        return false;
    }
    const auto& reason = visit.verdict.reason;
    throw Refusal(fmt::format("the server at {} turned this client away: {}", address,
                              std::string(reason.begin(), std::find(reason.begin(), reason.end(), '\0'))));
}

}  // namespace

Reception::Reception(Agenda agenda, std::optional<weft::Wait> wait) : agenda_(std::move(agenda)), wait_(wait) {}

std::optional<weft::Wait> Reception::await_first(Waiter& waiter, Clock::time_point deadline) {
    const bool reopened = std::exchange(reopening_, false);
    const auto take_no_large = [](const weft::Offer& /*offer*/) { return std::optional<weft::Placement>(); };
    waiter.worker().on(
        apply,
        [this](weft::Peer client, std::span<const char> text) { return answer(client, {text.data(), text.size()}); },
        {.place = take_no_large});
    waiter.worker().on_leave([this](weft::Peer peer, const weft::Status& status) {
        if (std::find(clients_.begin(), clients_.end(), peer) != clients_.end()) throw_lost("a client", status);
    });

    const auto settled = [this] { return taken_ != 0 || reopening_ || !first_objection_.empty(); };
    if (!waiter.until(settled, reopened ? Clock::now() + grace : deadline)) {
        throw std::runtime_error(reopened ? "lost a client as the test began" : "no client came before the --timeout");
    }
    if (!first_objection_.empty()) throw Refusal("turned a client away: " + first_objection_);
    return reopening_ ? wait_ : std::nullopt;
}

std::unique_ptr<StarTeam> Reception::await_all(Waiter& waiter, Clock::time_point deadline) {
    if (!waiter.until([this] { return taken_ == seats_; }, deadline)) {
        throw std::runtime_error(fmt::format("only {} of {} clients came before the --timeout", taken_, seats_));
    }
    const auto server = static_cast<std::uint32_t>(clients_.size());
    std::vector<weft::Peer> peers = clients_;
    peers.push_back(waiter.worker().self());
    auto team = std::make_unique<StarTeam>(waiter, server, server, std::move(peers));
    for (std::uint32_t role = 0; role < server; ++role) waiter.worker().send(clients_[role], welcome, {role, server});
    return team;
}

Verdict Reception::answer(weft::Peer client, std::string_view application) {
    Verdict verdict;
    try {
        const std::uint32_t seats = examine(application);
        verdict.kind = reopening_ ? Verdict::come_again : Verdict::admitted;
        if (reopening_) return verdict;
        clients_.push_back(client);
        taken_ += seats;
    } catch (const std::exception& objection) {
        std::string_view(objection.what()).copy(verdict.reason.data(), verdict.reason.size() - 1);
        if (!options_ && first_objection_.empty()) first_objection_ = verdict.reason.data();
    }
    return verdict;
}

std::uint32_t Reception::examine(std::string_view application) {
    if (!first_objection_.empty()) throw Refusal("it is stopping");
    if (options_ && taken_ == seats_) throw Refusal("it is busy with a test");

    std::uint32_t seats = 0;
    const std::size_t title_end = application.find('\n', sizeof(seats));
    if (title_end != std::string_view::npos) std::memcpy(&seats, application.data(), sizeof(seats));
    if (seats == 0 || seats > most_seats || application.size() > longest_application) {
        throw Refusal("the client's request is malformed");
    }
    const std::string_view title = application.substr(sizeof(seats), title_end - sizeof(seats));
    if (title != title_of(agenda_)) {
        throw Refusal(fmt::format("the server runs {}, and the client {:.100}", title_of(agenda_), title));
    }

    const std::string_view options = application.substr(title_end + 1);
    if (options_ && options != *options_) throw Refusal("the test's options must be the same as the first client's");
    const Agenda::Needs needs = options_ ? Agenda::Needs{.seats = seats_} : agenda_.adopt(options);
    seats_ = needs.seats.value_or(seats);
    if (seats > seats_ - taken_) {
        throw Refusal(fmt::format("the client counts as {}, and there is room for {}", seats, seats_ - taken_));
    }
    options_ = options;
    if (needs.wait && needs.wait != wait_) {
        wait_ = needs.wait;
        reopening_ = true;
    }
    return seats;
}

std::unique_ptr<StarTeam> join_server(Waiter& waiter, const std::string& address, const Agenda& agenda,
                                      Clock::time_point deadline) {
    const auto visit = std::make_shared<Visit>();
    visit->application = application_of(agenda);
    waiter.worker().on(welcome, [visit](weft::Peer /*server*/, Role role) { visit->role = role; });
    waiter.worker().on_leave([visit](weft::Peer peer, const weft::Status& status) {
        if (peer == visit->server) visit->left = status;
    });
    while (!try_to_enter(waiter, address, *visit, deadline)) {
    }

    waiter.until([&] { return visit->role || visit->left; });
    if (visit->left) throw_lost("the server", *visit->left);
    const Role role = *visit->role;
    if (role.own >= role.server || role.server > most_seats)
        throw std::runtime_error("the server's answer is malformed");
    std::vector<weft::Peer> peers(role.server + 1, waiter.worker().self());
    peers.back() = visit->server;
    return std::make_unique<StarTeam>(waiter, role.own, role.server, std::move(peers));
}

}  // namespace tool
