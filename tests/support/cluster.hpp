#pragma once

#include "base/settings.hpp"
#include "protocol/engine.hpp"
#include "sim/network.hpp"
#include "support/catch.hpp"

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace test {

/// Engines on a simulated network, all driven by the test's one thread, so that a seed repeats a run exactly.
class Cluster {
public:
    using Engine = weft::detail::Engine;

    Cluster(weft::detail::sim::Network& network, std::uint32_t size, const weft::Settings& settings)
        : limits(weft::detail::resolve_settings(settings, {}), size) {
        std::vector<weft::detail::Address> addresses;
        std::vector<weft::detail::Card> cards;
        for (std::uint32_t index = 0; index < size; ++index) {
            addresses.push_back(transports_.emplace_back(network.open(limits.transport))->address());
            cards.push_back({(index + 1) * 0x9e3779b97f4a7c15U, limits.terms});
        }
        for (std::uint32_t index = 0; index < size; ++index) {
            transports_[index]->set_peers(addresses);
            engines_.push_back(std::make_unique<Engine>(*transports_[index], limits,
                                                        weft::detail::PeerTable(index, 1, cards), weft::detail::Log()));
        }
    }

    ~Cluster() {
        for (const auto& engine : engines_) engine->shut_down();
    }
    Cluster(const Cluster&) = delete;
    Cluster& operator=(const Cluster&) = delete;

    Engine& operator[](std::size_t index) { return *engines_[index]; }

    template <class Function>
    void on(std::size_t index, weft::HandlerId id, Function function) {
        using namespace weft::detail;
        engines_[index]->handlers().add(
            id, {Payload<weft::Bytes>::shape, std::make_unique<TypedHandler<weft::Bytes, Function>>(function), {}});
    }

    /// As `Worker::try_send` does it, by the cursor if that has room.
    weft::Status send(std::size_t from, std::size_t to, weft::HandlerId id, weft::Bytes payload,
                      weft::detail::Origin origin = weft::detail::Origin::outside) {
        if (weft::detail::append(engines_[from]->cursors(), weft::Rank(to), id, payload)) return {};
        return engines_[from]->send(weft::Rank(to), id, weft::Parts(&payload, 1), {}, origin);
    }

    /// Gives every engine turns until `done()` holds. False if it never does.
    bool run_until(const std::function<bool()>& done, int rounds = 200'000) {
        for (; rounds != 0 && !done(); --rounds) {
            for (const auto& engine : engines_) engine->progress({});
        }
        return done();
    }

    bool quiesce() {
        for (const auto& engine : engines_) engine->collective().begin(weft::detail::Purpose::quiesce, {});
        const auto ended = [](const auto& engine) { return !engine->collective().running(); };
        const auto well = [](const auto& engine) { return engine->collective().take_outcome().done(); };
        return run_until([&] { return std::all_of(engines_.begin(), engines_.end(), ended); }) &&
               std::all_of(engines_.begin(), engines_.end(), well);
    }

    std::vector<std::string> take_errors(std::size_t index) {
        std::vector<std::string> errors;
        for (weft::detail::Faults& faults = engines_[index]->faults(); !faults.empty();) {
            errors.push_back(error_of([&] { std::rethrow_exception(faults.take()); }));
        }
        return errors;
    }

    weft::detail::Limits limits;

private:
    std::vector<std::unique_ptr<weft::detail::Transport>> transports_;
    std::vector<std::unique_ptr<Engine>> engines_;
};

}  // namespace test
