#pragma once

#include "support/job.hpp"

#include <atomic>
#include <cstdint>
#include <functional>
#include <string>

namespace test {

struct Parties {
    using Server = std::function<void(Member&)>;
    using Client = std::function<void(Member&, const std::string& address, std::uint32_t number)>;

    std::uint32_t clients = 1;
    weft::Settings settings = {};
    std::function<void(weft::Options&)> adjust_server = {};
};

/// Runs a server and its clients as threads, each a job of its own on the target's provider.
inline void run_parties(const Parties& parties, const Parties::Server& server, const Parties::Client& client) {
    static thread_local std::uint32_t role = 0;
    std::atomic<std::uint16_t> port = 0;
    const auto adjust = [&](std::uint32_t rank, weft::Options& options) {
        role = rank;
        options.job = weft::Job();
        if (rank != 0) return;
        options.connections.listen = "127.0.0.1:0";
        if (parties.adjust_server) parties.adjust_server(options);
    };
    run_job({.ranks = parties.clients + 1, .settings = parties.settings, .adjust = adjust}, [&](Member& member) {
        if (role == 0) port = member.runtime.port();
        member.meet();
        if (role == 0) {
            server(member);
        } else {
            client(member, "127.0.0.1:" + std::to_string(port), role - 1);
        }
    });
}

}  // namespace test
