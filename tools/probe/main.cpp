#include "common/command_line.hpp"
#include "common/launcher.hpp"
#include "common/session.hpp"
#include "probe/csv.hpp"
#include "probe/end.hpp"
#include "probe/options.hpp"
#include "probe/report.hpp"
#include "probe/run.hpp"

#include <functional>
#include <new>
#include <optional>
#include <utility>

namespace tool::probe {
namespace {

/// Stores the client's samples, and writes the report and the CSV file from them.
class Results {
public:
    explicit Results(const Options& options) : options_(options) {
        if (options.csv) csv_.emplace(*options.csv);
    }

    [[nodiscard]] Spool& samples() noexcept { return samples_; }

    std::optional<ClockLine> save(const Clocks& clocks) {
        const std::optional<ClockLine> line = fit_clocks(std::bind_front(&Spool::for_each, &samples_), clocks.ticks);
        if (csv_) csv_->finish(samples_, line, name_of(clocks.source));
        return line;
    }

    void report(const Clocks& clocks, std::string_view provider) {
        const Report report(samples_, save(clocks));
        if (options_.json) {
            report.print_json(provider, name_of(clocks.source));
        } else if (options_.csv != "-") {
            report.print_table(provider, name_of(clocks.source));
        }
        if (report.line) return;
        throw std::runtime_error(
            "no offset with a steady drift fits the probes, so only the round trips are known. A clock was stepped or "
            "changed its rate: try a shorter --duration.");
    }

private:
    const Options& options_;
    Spool samples_;
    std::optional<Csv> csv_;
};

/// A server keeps its own -c unless the client has one.
TestSpec::Needs adopt(Options& options, std::string_view text) {
    Plan plan = read_plan(text);
    if (!plan.wait) plan.own_epoll = options.plan.own_epoll;
    options.plan = std::move(plan);
    return {options.plan.wait, 1};
}

void measure(Client& client, const Clocks& clocks, const Plan& plan, Session& session, Results& results) {
    const std::string provider = session.runtime().worker().provider_to(session.team().peer(1));
    try {
        collect_samples(client, session.team().waiter(), plan, results.samples());
        client.finish();
        session.close();
    } catch (const std::exception&) {
        results.save(clocks);  // it may be hours of samples
        throw;
    }
    results.report(clocks, provider);
}

void run(Options& options) {
    check_options(options);
    const weft::Settings settings = settings_of(options);
    const Seconds step_timeout = options.start.timeout.value_or(default_client_timeout);
    std::optional<Results> results;
    if (options.start.way() == Start::Way::client) results.emplace(options);  // fail before contacting the server

    std::optional<Client> client;
    std::optional<Server> server;
    Session session(options.start, {.settings = settings, .fabric = options.fabric},
                    {"weft-probe", "delay", options.plan.written(), 1,
                     [&](std::string_view text) { return adopt(options, text); }});
    Team& team = session.team();
    if (team.size() != 2) {
        throw WrongUse("a job needs two ranks: weft-run -n 2 weft-probe. For a server under a launcher, give -B PORT.");
    }
    if (options.plan.own_epoll) team.waiter().use_own_epoll();
    const ClockOffer offer{tick_of(host_time), session.runtime().provider().timestamps == weft::TimeSource::nic,
                           settings.timestamps == weft::Timestamps::nic};

    if (team.role() == server_role) {
        server.emplace(team, options.plan, step_timeout).agree(offer);
        server->serve();
        session.close();
        return;
    }
    if (!results) results.emplace(options);
    const Clocks clocks = client.emplace(team, options.plan, step_timeout).agree(offer);
    if (options.start.way() == Start::Way::client) stop_at_interrupt();  // a launcher ends both ranks
    measure(*client, clocks, options.plan, session, *results);
}

}  // namespace
}  // namespace tool::probe

int main(int argc, char** argv) {
    tool::probe::Options options;
    const auto declare = [&](CLI::App& app) {
        app.description(
            "Measures the offset and drift between two hosts' clocks, and the delay in each direction.\nWith no "
            "launcher and no HOST it waits as the server, which takes the test's options from the client.");
        declare_options(app, options);
        app.footer(
            "Examples:\n"
            "  weft-probe                                     (the server, on node1)\n"
            "  weft-probe node1                               (its client)\n"
            "  weft-probe node1 --duration 60s --interval 10ms --csv delays.csv\n"
            "  weft-probe node1 -S 1m --interval 0 -v         (each probe right behind a large message)\n"
            "  WEFT_BACKEND=verbs srun -N 2 -n 2 weft-probe --timestamps nic --json\n"
            "  weft-run -n 2 weft-probe -I 10000");
    };
    return tool::main("weft-probe", argc, argv, tool::is_first_rank(), declare, [&](const CLI::App& /*app*/) {
        try {
            tool::probe::run(options);
        } catch (const std::bad_alloc&) {
            throw std::runtime_error("there is not enough memory for messages of that size (-S)");
        }
        return 0;
    });
}
