// Every pair of hosts: whether it can talk, and how fast.

#include "check/survey.hpp"
#include "common/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <utility>

namespace tool::check {
namespace {

constexpr weft::Message<weft::Bytes> question{1};
constexpr weft::Message<void> answer{2};
constexpr std::size_t large_size = std::size_t{512} << 10U;
constexpr double much_slower = 4;
// Less than this is within the noise of a busy host.
constexpr Seconds least_excess = std::chrono::microseconds(100);

/// The best round trips with an empty and a large payload. They are 0 if the peer was not timed.
struct Times {
    Seconds small{};
    Seconds large{};
};

/// The pairs that one leader finds fault with. A host that is cut off has too many, but each is in its peer's list too.
struct Complaints {
    struct Entry {
        std::uint64_t peer = 0;
        double slowdown = 0;  // 0 if the peer does not answer
    };

    void add(Entry entry) {
        if (count < entries.size()) entries[count] = entry;
        ++count;
    }

    std::uint64_t count = 0;
    std::uint64_t untimed = 0;
    std::array<Entry, 32> entries{};
};

bool share_host(const Place& one, const Place& other) {
    return one.host.text() == other.host.text() && one.network == other.network;
}

/// The first rank on each adapter of each host.
std::vector<std::uint32_t> leaders_of(std::span<const Place> places) {
    std::set<std::tuple<std::string, std::uint64_t, std::string>> seen;
    std::vector<std::uint32_t> leaders;
    for (std::uint32_t rank = 0; rank < places.size(); ++rank) {
        if (seen.emplace(places[rank].host.text(), places[rank].network, places[rank].link.domain.text()).second)
            leaders.push_back(rank);
    }
    return leaders;
}

/// The leaders of other hosts. Each leader starts after itself, so that they do not all time the same one at once.
std::vector<std::uint32_t> peers_of(const Survey& survey, std::vector<std::uint32_t> leaders) {
    const auto own = std::ranges::find(leaders, survey.rank());
    if (own == leaders.end()) return {};
    std::ranges::rotate(leaders, own);
    std::erase_if(
        leaders, [&](std::uint32_t rank) { return share_host(survey.places()[rank], survey.places()[survey.rank()]); });
    return leaders;
}

/// Asks peers for answers, and answers theirs. The handlers share its state, because they outlive it.
class Prober {
public:
    explicit Prober(Survey& survey) : survey_(survey), worker_(survey.runtime().worker()) {
        worker_.on(question,
                   [&worker = worker_](weft::Peer source, weft::Bytes /*payload*/) { worker.send(source, answer); });
        worker_.on(answer, [state = state_](weft::Peer source) { ++state->answers[source.rank().value()]; });
    }

    /// Returns those that answer within the deadline.
    std::vector<std::uint32_t> reach(std::vector<std::uint32_t> peers) {
        const Clock::time_point end = deadline();
        std::vector<std::uint32_t> unasked = peers;
        const auto is_silent = [&](std::uint32_t peer) { return state_->answers[peer] == 0; };
        while (std::ranges::any_of(peers, is_silent) && Clock::now() < end) {
            std::erase_if(unasked, [&](std::uint32_t peer) {
                return !worker_.try_send(weft::Rank(peer), question, weft::Bytes()).retry();
            });
            static_cast<void>(worker_.wait_until([] { return false; }, std::chrono::milliseconds(1)));
        }
        std::erase_if(peers, is_silent);
        return peers;
    }

    std::map<std::uint32_t, Times> time(const std::vector<std::uint32_t>& peers) {
        const Clock::time_point end = deadline();
        std::map<std::uint32_t, Times> times;
        // Several passes, so that a moment's disturbance spoils only some of a pair's round trips.
        for (int pass = 0; pass < 4; ++pass) {
            for (const std::uint32_t peer : peers) {
                const Times taken{best_round_trip(peer, 0, 8, end), best_round_trip(peer, large_size, 2, end)};
                if (Clock::now() >= end) return times;
                if (stuck_.contains(peer)) continue;
                Times& best = times.try_emplace(peer, taken).first->second;
                best = {std::min(best.small, taken.small), std::min(best.large, taken.large)};
            }
        }
        return times;
    }

    [[nodiscard]] bool is_stuck(std::uint32_t peer) const { return stuck_.contains(peer); }

    /// As `Survey::gather`. A thread answers the slower ranks meanwhile.
    template <class Value>
    std::vector<Value> gather(const Value& mine) {
        worker_.start({.run_handlers = true});
        std::vector<Value> all = survey_.gather(mine);
        worker_.stop();
        return all;
    }

private:
    struct State {
        std::map<std::uint32_t, std::size_t> answers;
        std::vector<std::byte> payload = std::vector<std::byte>(large_size);
    };

    [[nodiscard]] Clock::time_point deadline() const {
        return Clock::now() + std::chrono::duration_cast<Clock::duration>(survey_.deadline());
    }

    // A link that drops large packets answers the first question, and never a large one. So a peer is stuck if a round
    // trip has not ended within a quarter of the deadline.
    Seconds best_round_trip(std::uint32_t peer, std::size_t size, int count, Clock::time_point end) {
        Seconds best = survey_.deadline() / 4;
        const auto patience = std::chrono::duration_cast<weft::Timeout>(best);
        for (; count != 0 && Clock::now() < end && !stuck_.contains(peer); --count) {
            const std::size_t& answers = state_->answers[peer];
            const std::size_t before = answers;
            Clock::time_point start;
            weft::Status status = weft::Code::retry;
            for (const Clock::time_point limit = Clock::now() + patience; status.retry() && Clock::now() < limit;
                 worker_.progress()) {
                start = Clock::now();
                status = worker_.try_send(weft::Rank(peer), question, weft::Bytes(state_->payload).first(size),
                                          {.completion = [](const weft::Status& /*status*/) {}});
            }
            if (!status.accepted() || !worker_.wait_until([&] { return answers != before; }, patience))
                stuck_.insert(peer);
            if (answers != before) best = std::min<Seconds>(best, Clock::now() - start);
        }
        return best;
    }

    Survey& survey_;
    weft::Worker& worker_;
    std::shared_ptr<State> state_ = std::make_shared<State>();
    std::set<std::uint32_t> stuck_;
};

/// The lower median of those that were timed.
Times median_of(std::vector<Times> all) {
    std::erase_if(all, [](const Times& times) { return times.small == Seconds(); });
    Times median;
    if (all.empty()) return median;
    for (const auto part : {&Times::small, &Times::large}) {
        std::ranges::sort(all, {}, part);
        median.*part = all[(all.size() - 1) / 2].*part;
    }
    return median;
}

double slowdown_of(const Times& times, const Times& median) {
    const auto ratio = [](Seconds time, Seconds usual) { return time - usual > least_excess ? time / usual : 1; };
    return std::max(ratio(times.small, median.small), ratio(times.large, median.large));
}

Outcome judge_pairs(const Survey& survey, const std::vector<Complaints>& all, const Times& median) {
    std::map<std::pair<std::uint32_t, std::uint32_t>, double> pairs;  // a pair that cannot talk is infinitely slow
    std::vector<std::string> parts;
    std::uint64_t untimed = 0;
    constexpr double infinity = std::numeric_limits<double>::infinity();
    for (std::uint32_t rank = 0; rank < all.size(); ++rank) {
        const Complaints& own = all[rank];
        untimed += own.untimed;
        if (own.count > own.entries.size())
            parts.push_back(fmt::format("{} has trouble with {} peers", survey.name_of(rank), own.count));
        for (const Complaints::Entry& entry :
             std::span(own.entries).first(std::min<std::size_t>(own.count, own.entries.size()))) {
            const auto peer = static_cast<std::uint32_t>(entry.peer);
            double& worst = pairs[{std::min(rank, peer), std::max(rank, peer)}];
            worst = std::max(worst, entry.slowdown == 0 ? infinity : entry.slowdown);
        }
    }
    // What follows "FAIL" must be its cause, so the worst pair comes first.
    std::vector<std::pair<std::pair<std::uint32_t, std::uint32_t>, double>> ranked(pairs.begin(), pairs.end());
    std::ranges::sort(ranked, {}, [](const auto& each) { return std::pair(-each.second, each.first); });
    Result result = Result::pass;
    for (const auto& [pair, slowdown] : ranked) {
        if (result != Result::fail) result = slowdown == infinity ? Result::fail : Result::warn;
        parts.push_back(fmt::format(
            "{} and {} {}", survey.name_of(pair.first), survey.name_of(pair.second),
            slowdown == infinity ? "cannot talk" : fmt::format("are {:.0f} times slower than the median", slowdown)));
    }
    if (median.small != Seconds()) {
        parts.push_back(fmt::format("the median round trip is {:.1f} us, and {:.0f} us with {} KiB",
                                    median.small.count() * 1e6, median.large.count() * 1e6, large_size >> 10U));
    }
    if (untimed != 0) parts.push_back(fmt::format("{} directions were not timed within the deadline", untimed));
    return {result, joined(parts, " | ")};
}

}  // namespace

Outcome examine_pairs(Survey& survey) {
    if (std::ranges::all_of(survey.places(),
                            [&](const Place& place) { return share_host(place, survey.places()[0]); })) {
        return {Result::skip, "the job is on one host"};
    }
    const std::vector<std::uint32_t> peers = peers_of(survey, leaders_of(survey.places()));
    Prober prober(survey);
    const std::vector<std::uint32_t> reached = prober.reach(peers);
    static_cast<void>(prober.gather(std::byte()));  // so that no rank is timed while it still connects
    const std::map<std::uint32_t, Times> times = prober.time(reached);

    std::vector<Times> own(times.size());
    std::ranges::transform(times, own.begin(), [](const auto& each) { return each.second; });
    const Times median = median_of(prober.gather(median_of(own)));

    Complaints complaints;
    for (const std::uint32_t peer : peers) {
        if (std::ranges::find(reached, peer) == reached.end() || prober.is_stuck(peer)) {
            complaints.add({peer, 0});
        } else if (!times.contains(peer)) {
            ++complaints.untimed;
        } else if (const double slowdown = slowdown_of(times.at(peer), median); slowdown >= much_slower) {
            complaints.add({peer, slowdown});
        }
    }
    return judge_pairs(survey, prober.gather(complaints), median);
}

}  // namespace tool::check
