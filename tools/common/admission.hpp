#pragma once

#include "common/team.hpp"

#include <weft/options.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// How a client comes to take part in a server's test. It calls with what it wants to run, and is admitted or told why
// not. Once the server has all its clients, it tells each its role.
namespace tool {

inline constexpr std::size_t longest_application = 8192;
inline constexpr std::uint32_t most_seats = 65536;

/// How long a step of the start may take once both ends are known to be there.
inline constexpr std::chrono::seconds grace{10};

/// What a process has come to do.
struct Agenda {
    /// What a client's options ask of the server.
    struct Needs {
        std::optional<weft::Wait> wait = {};
        /// How many seats to fill. Without it, the first client's.
        std::optional<std::uint32_t> seats = {};
    };

    std::string tool;
    std::string test;
    /// The client's, in a form that `adopt` reads. Later clients must have the same as the first.
    std::string options = {};
    /// How many clients this process counts as.
    std::uint32_t seats = 1;
    /// Runs at the server with the first client's options, and throws if they are bad.
    std::function<Needs(std::string_view options)> adopt = [](std::string_view /*options*/) { return Needs{}; };
};

/// The other end is there and has been told, so the connection can be closed in order.
class Refusal : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

struct Verdict {
    enum Kind : std::uint32_t { refused, admitted, come_again };

    Kind kind = refused;
    std::array<char, 508> reason = {};
};

/// The server's side. It must outlive the worker's last progress.
class Reception {
public:
    /// `wait` is the setting of the runtime that listens.
    Reception(Agenda agenda, std::optional<weft::Wait> wait);
    Reception(const Reception&) = delete;
    Reception& operator=(const Reception&) = delete;

    /// Waits for the first client, and throws if they cannot work together. A runtime cannot change how it waits, so if
    /// the client wants another way this returns it, and the server opens a new runtime that the client comes again to.
    std::optional<weft::Wait> await_first(Waiter& waiter, Clock::time_point deadline);

    /// Waits for the rest. The clients have the first roles, in the order in which they came. More are turned away.
    std::unique_ptr<StarTeam> await_all(Waiter& waiter, Clock::time_point deadline);

private:
    Verdict answer(weft::Peer client, std::string_view application);

    /// Returns the client's seats, or throws the reason to turn it away.
    std::uint32_t examine(std::string_view application);

    Agenda agenda_;
    std::optional<weft::Wait> wait_;
    std::optional<std::string> options_;  // the first client's
    std::string first_objection_;
    bool reopening_ = false;
    std::uint32_t seats_ = 0;
    std::uint32_t taken_ = 0;
    std::vector<weft::Peer> clients_;
};

/// The client's side. It keeps trying until the deadline, and once admitted waits for the server's other clients.
std::unique_ptr<StarTeam> join_server(Waiter& waiter, const std::string& address, const Agenda& agenda,
                                      Clock::time_point deadline);

}  // namespace tool
