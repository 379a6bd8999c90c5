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

// The handshake between a tool's client and its server. The client sends the test that it wants to run, and the server
// accepts it or gives a reason for refusing. Once all clients have joined, the server tells each its role.
namespace tool {

inline constexpr std::size_t longest_request = 8192;
inline constexpr std::uint32_t most_clients = 65536;

/// The time limit for one step of the handshake, once both ends are known to be running.
inline constexpr std::chrono::seconds step_limit{10};

/// The test that a process wants to run.
struct TestSpec {
    /// What a client's options ask of the server.
    struct Needs {
        std::optional<weft::Wait> wait = {};
        /// How many client slots the server must fill. If unset, it is the first client's count.
        std::optional<std::uint32_t> slots = {};
    };

    std::string tool;
    std::string test;
    /// The client's options, in the form that `adopt` reads. Later clients must send the same text as the first.
    std::string options = {};
    /// How many client slots this process takes: one for each of its threads.
    std::uint32_t slots = 1;
    /// The server calls this with the first client's options. It throws if they are invalid.
    std::function<Needs(std::string_view options)> adopt = [](std::string_view /*options*/) { return Needs{}; };
};

/// The server refused a client. Both ends know it, so the connection can still be closed cleanly.
class Refusal : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

struct JoinReply {
    enum Kind : std::uint32_t { refused, accepted, reconnect };

    Kind kind = refused;
    std::array<char, 508> reason = {};
};

/// The server's side of the handshake. It must outlive the worker's last progress call.
class Acceptor {
public:
    /// `wait` is the wait policy of the listening runtime.
    Acceptor(TestSpec spec, std::optional<weft::Wait> wait);
    Acceptor(const Acceptor&) = delete;
    Acceptor& operator=(const Acceptor&) = delete;

    /// Waits for the first client, and throws if the server must refuse it. A runtime cannot change its wait policy, so
    /// if the client asks for another one this returns it. The caller then opens a new runtime, and the client
    /// reconnects.
    std::optional<weft::Wait> await_first(Waiter& waiter, Clock::time_point deadline);

    /// Waits for the remaining clients, and refuses any beyond them. Clients get the first roles, in order of arrival.
    std::unique_ptr<StarTeam> await_all(Waiter& waiter, Clock::time_point deadline);

private:
    JoinReply answer(weft::Peer client, std::string_view request_text);

    /// Returns how many slots the client takes, or throws the reason for refusing it.
    std::uint32_t validate(std::string_view request_text);

    TestSpec spec_;
    std::optional<weft::Wait> wait_;
    std::optional<std::string> options_;  // the first client's
    std::string first_error_;
    bool reopening_ = false;
    std::uint32_t slots_ = 0;
    std::uint32_t taken_ = 0;
    std::vector<weft::Peer> clients_;
};

/// The client's side of the handshake. It retries until the deadline, and once accepted waits for the other clients.
std::unique_ptr<StarTeam> join_server(Waiter& waiter, const std::string& address, const TestSpec& spec,
                                      Clock::time_point deadline);

}  // namespace tool
