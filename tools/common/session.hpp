#pragma once

#include "common/handshake.hpp"
#include "common/start.hpp"
#include "common/team.hpp"
#include "common/worker_thread.hpp"

#include <weft/runtime.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace tool {

/// The processes of a test, started as a job or as a server and its clients. The team is made of their first workers.
class Session {
public:
    /// Returns once every process has joined. On a server, `spec.adopt` has been called by then.
    Session(const Start& start, weft::Options options, const TestSpec& spec);

    [[nodiscard]] weft::Runtime& runtime() noexcept { return job_ ? job_->runtime : first_->runtime; }
    [[nodiscard]] Team& team() noexcept { return job_ ? *job_->team : *first_->team; }

    /// The role of the server. In a job it is rank 0.
    [[nodiscard]] std::uint32_t server() const noexcept { return star_ != nullptr ? star_->server() : 0; }

    /// Connects another of a client's workers to the server's worker of that index, which must be making progress.
    [[nodiscard]] weft::Peer reach(Waiter& from, std::uint16_t worker) const;

    /// Collective. Connections have no collectives, so this forms a job of the same processes with the same roles.
    /// `runtime()` and `team()` then refer to that job. The runtime must have one worker.
    void become_job();

    /// Collective.
    void close();

private:
    struct Opened {
        explicit Opened(const weft::Options& options) : runtime(options), waiter(runtime.worker()) {}

        weft::Runtime runtime;
        Waiter waiter;
        std::unique_ptr<Team> team;
    };

    void join_job();
    void serve(const Start& start, const TestSpec& spec);
    void join_as_client(const Start& start, const TestSpec& spec);
    void keep(std::unique_ptr<StarTeam> team);
    void disconnect();

    Start::Way way_;
    weft::Options options_;
    std::string server_address_;
    std::optional<Acceptor> acceptor_;
    std::optional<Opened> first_;
    StarTeam* star_ = nullptr;  // the first team, if it is one
    std::optional<Opened> job_;
    std::optional<WorkerThread> watch_;  // on the connection, while the test runs on `job_`
};

}  // namespace tool
