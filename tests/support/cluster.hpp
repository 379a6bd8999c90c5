#pragma once

#include "base/settings.hpp"
#include "engine/engine.hpp"
#include "sim/network.hpp"
#include "support/catch.hpp"

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace test {

/// Engines on a simulated network, all driven by the test's one thread, so that a seed repeats a run exactly.
class Cluster {
public:
    using Engine = weft::detail::Engine;

    using Wrap = std::function<void(std::unique_ptr<weft::detail::Transport>& transport, std::uint32_t index)>;

    using Tailor = std::function<void(weft::detail::Limits& limits, std::uint32_t index)>;

    Cluster(weft::detail::sim::Network& network, std::uint32_t size, const weft::Settings& settings,
            const Wrap& wrap = {}, const Tailor& tailor = {}, std::uint32_t workers_per_host = 1)
        : limits(weft::detail::resolve_settings(settings, {}), size) {
        const auto limits_of = [&](std::uint32_t index) {
            weft::detail::Limits own = limits;
            if (tailor) tailor(own, index);
            return own;
        };
        std::vector<weft::detail::Address> addresses;
        std::vector<weft::detail::EndpointInfo> endpoint_info;
        for (std::uint32_t index = 0; index < size; ++index) {
            addresses.push_back(transports_.emplace_back(network.open(limits_of(index).transport))->address());
            endpoint_info.push_back({(index + 1) * 0x9e3779b97f4a7c15U, limits.receive});
        }
        for (std::uint32_t index = 0; index < size; ++index) {
            transports_[index]->set_peers(addresses);
            if (wrap) wrap(transports_[index], index);
            engines_.push_back(std::make_unique<Engine>(
                *transports_[index], limits_of(index),
                weft::detail::JobLayout{index, 1, endpoint_info, workers_per_host}, weft::detail::Log()));
        }
    }

    ~Cluster() {
        for (std::size_t index = 0; index < engines_.size(); ++index) destroy(index);
    }
    Cluster(const Cluster&) = delete;
    Cluster& operator=(const Cluster&) = delete;

    /// No turn may follow.
    void destroy(std::size_t index) {
        if (engines_[index]) engines_[index]->shut_down();
        engines_[index].reset();
    }

    Engine& operator[](std::size_t index) { return *engines_[index]; }

    template <class Function>
    void on(std::size_t index, weft::HandlerId id, Function function) {
        using namespace weft::detail;
        engines_[index]->modules().am.handlers.add(
            id, {Payload<weft::Bytes>::shape, std::make_unique<TypedHandler<weft::Bytes, Function>>(function), {}});
    }

    /// By the same short ways as `Worker::send`, where they are open.
    weft::Status send(std::size_t from, std::size_t to, weft::HandlerId id, weft::Bytes payload,
                      weft::detail::Origin origin = weft::detail::Origin::program) {
        if (weft::detail::append(engines_[from]->cursors(), weft::Rank(to), id, payload)) return {};
        if (engines_[from]->send_plain(job(from), weft::Rank(to), id, payload)) return {};
        return send(from, to, id, payload, {}, origin);
    }

    weft::Status send(std::size_t from, std::size_t to, weft::HandlerId id, weft::Bytes payload,
                      const weft::SendOptions& options, weft::detail::Origin origin) {
        return send(from, weft::Rank(to), id, payload, options, origin);
    }

    weft::Status send(std::size_t from, weft::Peer to, weft::HandlerId id, weft::Bytes payload,
                      const weft::SendOptions& options, weft::detail::Origin origin) {
        const weft::detail::Post call{options.completion, origin};
        return engines_[from]->post_to(job(from), to, call, [&](weft::detail::PeerState& peer) {
            return engines_[from]->modules().am.sends.post(peer, job(from), id, {&payload, 1}, options, call);
        });
    }

    weft::Status send_tagged(std::size_t from, weft::Peer to, std::uint64_t tag, weft::Bytes payload,
                             const weft::detail::Post& call) {
        return engines_[from]->post_to(job(from), to, call, [&](weft::detail::PeerState& peer) {
            return engines_[from]->modules().tag.sends.post(peer, 0, {tag}, payload, {}, call);
        });
    }

    weft::Ticket receive(std::size_t at, const weft::Match& match, std::span<std::byte> buffer,
                         const weft::Completion& completion) {
        return engines_[at]->modules().tag.receives.post(job(at), match, buffer, {}, {completion});
    }

    weft::Status call(std::size_t from, weft::Peer to, const weft::detail::CallBytes& request,
                      const weft::detail::Post& call) {
        return engines_[from]->post_to(job(from), to, call, [&](weft::detail::PeerState& peer) {
            return engines_[from]->modules().am.calls.post(peer, 0, request, call);
        });
    }

    const weft::detail::RankMap& job(std::size_t index) { return *engines_[index]->groups().job(); }

    /// Gives every engine turns until `done()` holds. False if it never does.
    bool run_until(const std::function<bool()>& done, int rounds = 200'000) {
        for (; rounds != 0; --rounds) {
            if (done()) return true;
            for (const auto& engine : engines_) engine->progress({});
        }
        return false;
    }

    /// Runs a collective on every engine. False if any fails, or it never ends.
    bool run_collective(const std::function<weft::detail::CollectiveArgs(std::size_t index)>& args_of) {
        weft::Counter ended;
        for (std::size_t index = 0; index < engines_.size(); ++index) {
            engines_[index]->modules().coll.post(0, args_of(index), {ended}).throw_if_failed();
        }
        return run_until([&] { return ended.successes() + ended.errors() == engines_.size(); }) && ended.errors() == 0;
    }

    bool quiesce() {
        return run_collective(
            [](std::size_t /*index*/) { return weft::detail::CollectiveArgs{weft::detail::CollectiveKind::quiesce}; });
    }

    std::vector<std::string> take_errors(std::size_t index) {
        std::vector<std::string> errors;
        for (weft::detail::ErrorQueue& queue = engines_[index]->errors(); !queue.empty();) {
            errors.push_back(error_of([&] { std::rethrow_exception(queue.take()); }));
        }
        return errors;
    }

    weft::detail::Limits limits;

private:
    std::vector<std::unique_ptr<weft::detail::Transport>> transports_;
    std::vector<std::unique_ptr<Engine>> engines_;
};

}  // namespace test
