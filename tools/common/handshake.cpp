#include "common/handshake.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <stdexcept>
#include <utility>

namespace tool {
namespace {

/// The request holds a 32-bit count of client slots, a line that names the test, and the options.
constexpr weft::Call<std::span<const char>, JoinReply> join{first_reserved_id + 1};

struct Role {
    std::uint32_t own = 0;
    std::uint32_t server = 0;  // the last
};
constexpr weft::Message<Role> assign_role{first_reserved_id + 2};

std::string title_of(const TestSpec& spec) {
    return fmt::format("{} {} of version {}", spec.tool, spec.test, WEFT_VERSION);
}

std::string request_of(const TestSpec& spec) {
    std::string text(sizeof(spec.slots), '\0');
    std::memcpy(text.data(), &spec.slots, sizeof(spec.slots));
    text += title_of(spec) + '\n' + spec.options;
    if (text.size() <= longest_request) return text;
    throw std::runtime_error(
        fmt::format("the options take more than the {} bytes that a server reads", longest_request));
}

/// What a client has received from the server. It is shared with the callbacks, which stay registered after a failed
/// join.
struct JoinState {
    weft::Peer server;
    std::string request_text;
    JoinReply reply;
    std::optional<Role> role;
    std::optional<weft::Status> left;
};

/// Returns false if the server closed the connection without accepting this client, and may listen again.
bool try_to_join(Waiter& waiter, const std::string& address, JoinState& state, Clock::time_point deadline) {
    weft::Worker& worker = waiter.worker();
    state.left.reset();
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());  // an error may quote it
    state.server = worker.connect(address, {.timeout = std::max<weft::Timeout>(left, {})});

    weft::Request request;
    weft::Status status;
    try {
        worker.call(state.server, join, state.request_text, {.result = &state.reply, .completion = request});
        // Leave time for the answer, even if the connection was made just before the deadline.
        waiter.until([&] { return !request.status().pending(); }, std::max(deadline, Clock::now() + step_limit));
        status = request.status();
    } catch (const weft::Error& error) {
        status = {error.code(), error.what()};
    }
    if (status.code() == weft::Code::peer_failed && Clock::now() < deadline) return false;
    if (!status.done()) {
        throw std::runtime_error(fmt::format("the server at {} gave no answer, and may be another program: {}", address,
                                             status.pending() ? "the time ran out" : status.message()));
    }
    if (state.reply.kind == JoinReply::accepted) return true;
    if (state.reply.kind == JoinReply::reconnect && waiter.until([&] { return state.left.has_value(); }, deadline)) {
        return false;
    }
    const auto& reason = state.reply.reason;
    throw Refusal(fmt::format("the server at {} turned this client away: {}", address,
                              std::string(reason.begin(), std::find(reason.begin(), reason.end(), '\0'))));
}

}  // namespace

Acceptor::Acceptor(TestSpec spec, std::optional<weft::Wait> wait) : spec_(std::move(spec)), wait_(wait) {}

std::optional<weft::Wait> Acceptor::await_first(Waiter& waiter, Clock::time_point deadline) {
    const bool reopened = std::exchange(reopening_, false);
    const auto take_no_large = [](const weft::Offer& /*offer*/) { return std::optional<weft::Placement>(); };
    waiter.worker().on(
        join,
        [this](weft::Peer client, std::span<const char> text) { return answer(client, {text.data(), text.size()}); },
        {.place = take_no_large});
    waiter.worker().on_leave([this](weft::Peer peer, const weft::Status& status) {
        if (std::find(clients_.begin(), clients_.end(), peer) != clients_.end()) throw_lost("a client", status);
    });

    const auto settled = [this] { return taken_ != 0 || reopening_ || !first_error_.empty(); };
    if (!waiter.until(settled, reopened ? Clock::now() + step_limit : deadline)) {
        throw std::runtime_error(reopened ? "lost a client as the test began" : "no client came before the --timeout");
    }
    if (!first_error_.empty()) throw Refusal("turned a client away: " + first_error_);
    return reopening_ ? wait_ : std::nullopt;
}

std::unique_ptr<StarTeam> Acceptor::await_all(Waiter& waiter, Clock::time_point deadline) {
    if (!waiter.until([this] { return taken_ == slots_; }, deadline)) {
        throw std::runtime_error(fmt::format("only {} of {} clients came before the --timeout", taken_, slots_));
    }
    const auto server = static_cast<std::uint32_t>(clients_.size());
    std::vector<weft::Peer> peers = clients_;
    peers.push_back(waiter.worker().self());
    auto team = std::make_unique<StarTeam>(waiter, server, server, std::move(peers));
    for (std::uint32_t role = 0; role < server; ++role)
        waiter.worker().send(clients_[role], assign_role, {role, server});
    return team;
}

JoinReply Acceptor::answer(weft::Peer client, std::string_view request_text) {
    JoinReply reply;
    try {
        const std::uint32_t slots = validate(request_text);
        reply.kind = reopening_ ? JoinReply::reconnect : JoinReply::accepted;
        if (reopening_) return reply;
        clients_.push_back(client);
        taken_ += slots;
    } catch (const std::exception& error) {
        std::string_view(error.what()).copy(reply.reason.data(), reply.reason.size() - 1);
        if (!options_ && first_error_.empty()) first_error_ = reply.reason.data();
    }
    return reply;
}

std::uint32_t Acceptor::validate(std::string_view request_text) {
    if (!first_error_.empty()) throw Refusal("it is stopping");
    if (options_ && taken_ == slots_) throw Refusal("it is busy with a test");

    std::uint32_t slots = 0;
    const std::size_t title_end = request_text.find('\n', sizeof(slots));
    if (title_end != std::string_view::npos) std::memcpy(&slots, request_text.data(), sizeof(slots));
    if (slots == 0 || slots > most_clients || request_text.size() > longest_request) {
        throw Refusal("the client's request is malformed");
    }
    const std::string_view title = request_text.substr(sizeof(slots), title_end - sizeof(slots));
    if (title != title_of(spec_)) {
        throw Refusal(fmt::format("the server runs {}, and the client {:.100}", title_of(spec_), title));
    }

    const std::string_view options = request_text.substr(title_end + 1);
    if (options_ && options != *options_) throw Refusal("the test's options must be the same as the first client's");
    const TestSpec::Needs needs = options_ ? TestSpec::Needs{.slots = slots_} : spec_.adopt(options);
    slots_ = needs.slots.value_or(slots);
    if (slots > slots_ - taken_) {
        throw Refusal(fmt::format("the client counts as {}, and there is room for {}", slots, slots_ - taken_));
    }
    options_ = options;
    if (needs.wait && needs.wait != wait_) {
        wait_ = needs.wait;
        reopening_ = true;
    }
    return slots;
}

std::unique_ptr<StarTeam> join_server(Waiter& waiter, const std::string& address, const TestSpec& spec,
                                      Clock::time_point deadline) {
    const auto state = std::make_shared<JoinState>();
    state->request_text = request_of(spec);
    waiter.worker().on(assign_role, [state](weft::Peer /*server*/, Role role) { state->role = role; });
    waiter.worker().on_leave([state](weft::Peer peer, const weft::Status& status) {
        if (peer == state->server) state->left = status;
    });
    while (!try_to_join(waiter, address, *state, deadline)) {
    }

    waiter.until([&] { return state->role || state->left; });
    if (state->left) throw_lost("the server", *state->left);
    const Role role = *state->role;
    if (role.own >= role.server || role.server > most_clients)
        throw std::runtime_error("the server's answer is malformed");
    std::vector<weft::Peer> peers(role.server + 1, waiter.worker().self());
    peers.back() = state->server;
    return std::make_unique<StarTeam>(waiter, role.own, role.server, std::move(peers));
}

}  // namespace tool
