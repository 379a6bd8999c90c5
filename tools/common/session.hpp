#pragma once

#include "common/admission.hpp"
#include "common/attendant.hpp"
#include "common/start.hpp"
#include "common/team.hpp"

#include <weft/runtime.hpp>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace tool {

/// The processes of a test, started as a job or as a server and its clients. The team is made of their first workers.
class Session {
public:
    /// Returns once all are there. A server has then had `agenda.adopt` called.
    Session(const Start& start, weft::Options options, const Agenda& agenda);

    [[nodiscard]] weft::Runtime& runtime() noexcept { return job_ ? job_->runtime : first_->runtime; }
    [[nodiscard]] Team& team() noexcept { return job_ ? *job_->team : *first_->team; }

    /// The role of the server. In a job it is rank 0.
    [[nodiscard]] std::uint32_t server() const noexcept { return star_ != nullptr ? star_->server() : 0; }

    /// The peer by which a client's further worker reaches one of the server's, which must be making progress.
    [[nodiscard]] weft::Peer reach(Waiter& from, std::uint16_t worker) const;

    /// For collectives, which connections lack: from now on the runtime and the team are those of a job, with the same
    /// roles. It is collective, and for runtimes of one worker.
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
    void serve(const Start& start, const Agenda& agenda);
    void visit(const Start& start, const Agenda& agenda);
    void keep(std::unique_ptr<StarTeam> team);
    void hang_up();

    Start::Way way_;
    weft::Options options_;
    std::string server_address_;
    std::optional<Reception> reception_;
    std::optional<Opened> first_;
    StarTeam* star_ = nullptr;  // the first team, if it is one
    std::optional<Opened> job_;
    std::optional<Attendant> watch_;  // on the connection, while the test runs on `job_`
};

}  // namespace tool
