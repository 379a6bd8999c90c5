#pragma once

#include "common/start.hpp"

#include <fmt/core.h>
#include <CLI/CLI.hpp>

#include <cstdint>
#include <optional>
#include <string>

namespace tool {

/// Adds the flags of a server and a client, and HOST as the last positional argument.
inline void add_start_options(CLI::App& app, Start& start) {
    const auto add_host = [&](const char* names, const char* label, std::optional<std::string>& host,
                              const char* help) {
        const auto read = [&host, label](const std::string& text) {
            host = read_host(text);
            if (host) return;
            throw CLI::ValidationError(
                label, fmt::format("\"{}\" is not a host's name or address. A port goes in -B or -P.", text));
        };
        return app.add_option_function<std::string>(names, read, help);
    };
    const auto add_port = [&](const char* names, std::optional<std::uint16_t>& port, int least, const char* help) {
        const auto read = [&port](int value) { port = static_cast<std::uint16_t>(value); };
        app.add_option_function<int>(names, read, fmt::format("{} (default: {})", help, default_port))
            ->check(CLI::Range(least, 65535).description(""))
            ->type_name("PORT");
    };
    const auto read_timeout = [&start](double seconds) {
        const bool usable = seconds > 0 && seconds <= 1e9;
        if (!usable) throw CLI::ValidationError("--timeout", "it must be a number of seconds above 0, up to 1e9");
        start.timeout = Seconds(seconds);
    };

    add_host("HOST", "HOST", start.host, "Be the client of the server there")->type_name("");
    add_host("-s,--listen", "-s", start.listen_host, "The server's local address (default: every interface)")
        ->type_name("ADDRESS");
    add_port("-B,--listen-port", start.server_port, 0, "The server's port, or 0 for any that is free");
    add_port("-P,--port", start.client_port, 1, "The port that the client connects to");
    app.add_option_function<double>(
           "--timeout", read_timeout,
           fmt::format("How long to wait for the other end to start (default: {} for a client, no limit for a server)",
                       default_client_timeout.count()))
        ->type_name("SECONDS");
}

}  // namespace tool
