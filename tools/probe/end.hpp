#pragma once

#include "common/team.hpp"
#include "common/test_data.hpp"
#include "probe/clock_fit.hpp"
#include "probe/options.hpp"
#include "probe/stamps.hpp"

#include <weft/message.hpp>

#include <cstdint>
#include <optional>
#include <vector>

namespace tool::probe {

inline constexpr std::uint32_t client_role = 0;
inline constexpr std::uint32_t server_role = 1;

/// The clocks that the two ends have agreed to compare.
struct Clocks {
    weft::TimeSource source = weft::TimeSource::host;
    Ticks ticks;
};

/// What the client and the server have in common. A progress thread may use an end's memory, so after an error it must
/// outlive the runtime.
class End {
public:
    End(const End&) = delete;
    End& operator=(const End&) = delete;

    /// Collective. Agrees on the clocks, and must be called first.
    Clocks agree(const ClockOffer& offer);

protected:
    /// `step_timeout` is how long the other end may take over one step.
    End(Team& team, const Plan& plan, Seconds step_timeout);
    ~End() = default;

    /// The message that goes before a probe. Null if there is none.
    [[nodiscard]] const TestData* load_before(std::uint64_t number) const noexcept {
        return loads_.empty() ? nullptr : &loads_[number % loads_.size()];
    }

    /// These return the stamp on the agreed clock. The next probe to arrive must carry the given number.
    Nanoseconds send_probe(std::uint64_t number);
    Nanoseconds take_probe(std::uint64_t number);
    [[nodiscard]] bool has_probe() const noexcept { return arrival_.has_value(); }

    /// weft does not fail a peer that is stopped or stuck, so every wait has a limit.
    template <class Predicate>
    void await(Predicate predicate, Clock::duration pause = {}) {
        if (!waiter().until(predicate, Clock::now() + pause + step_timeout_)) throw_silent();
    }
    void await(const weft::Request& request);

    [[nodiscard]] Waiter& waiter() const noexcept { return team_.waiter(); }
    [[nodiscard]] weft::Worker& worker() const noexcept { return waiter().worker(); }
    [[nodiscard]] weft::Peer other() const { return team_.peer(1 - team_.role()); }

private:
    struct Arrival {
        std::optional<std::uint32_t> id;
        Stamp stamp;
    };

    [[noreturn]] void throw_silent() const;

    Team& team_;
    Clock::duration step_timeout_;
    std::vector<TestData> loads_;
    weft::TimeSource source_ = weft::TimeSource::host;
    weft::SendTimestamps departure_;
    std::optional<Arrival> arrival_;
};

/// The server's two stamps. The client asks for them once it has the reply, so that no probe meets this traffic.
struct ServerStamps {
    Nanoseconds received = 0;
    Nanoseconds sent = 0;
};

class Client final : public End {
public:
    Client(Team& team, const Plan& plan, Seconds step_timeout);

    /// Sends the message that goes between probes, if there is one, and does not wait for it.
    void send_load();
    Sample probe();
    void finish();

private:
    std::uint64_t number_ = 0;
    weft::Request load_sent_;
    std::optional<ServerStamps> answer_;
};

class Server final : public End {
public:
    Server(Team& team, const Plan& plan, Seconds step_timeout);

    /// Answers probes until the client has finished.
    void serve();

private:
    Clock::duration pace_;
    std::vector<std::byte>
        received_data_;  // a probe is handled after the message before it, so one is on its way at a time
    std::uint64_t loads_received_ = 0;
    bool asked_ = false;
    bool finished_ = false;
};

}  // namespace tool::probe
