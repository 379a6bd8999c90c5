// What the collectives' schedules cost among 4,096 members, 64 to a host, beside the least that is known.

#include "engine/coll/schedule.hpp"

#include "support/catch.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <tuple>

namespace schedules {
namespace {

using namespace weft::detail;

constexpr std::uint32_t members = 4096;
constexpr std::uint32_t per_host = 64;
constexpr std::size_t mebibyte = std::size_t{1} << 20U;

struct Cost {
    unsigned rounds = 0;  // on the longest chain of messages
    unsigned rounds_between_hosts = 0;
    std::size_t member_bytes = 0;  // the most that any member sends
    std::size_t host_bytes = 0;    // the most that any host sends to others
    std::size_t host_messages = 0;
};

std::vector<std::vector<Step>> steps_of(CollectiveKind kind, std::size_t size, std::uint32_t root) {
    const std::size_t output_size = kind == CollectiveKind::allgather ? size * members : size;
    std::vector<std::byte> input(size);
    std::vector<std::byte> output(output_size);
    const CollectiveArgs args{kind,
                              root,
                              {weft::Reduce::sum, Number::of<double>()},
                              kind == CollectiveKind::broadcast ? output : input,
                              output};
    std::vector<std::vector<Step>> all;
    for (std::uint32_t own = 0; own < members; ++own) {
        Schedule schedule;
        schedule.build(args, {own, members, per_host}, 0);
        all.push_back(schedule.steps);
    }
    return all;
}

/// Follows every message from its send to its receive, and fails if one has no partner.
class Walk {
public:
    explicit Walk(std::vector<std::vector<Step>> steps) : steps_(std::move(steps)) {
        for (bool has_moved = true; std::exchange(has_moved, false);) {
            for (std::uint32_t own = 0; own < members; ++own) {
                while (states_[own].next < steps_[own].size() && take_steps(own)) has_moved = true;
            }
        }
        for (std::uint32_t own = 0; own < members; ++own) {
            if (states_[own].next != steps_[own].size()) FAIL("member " << own << " waits for ever");
            cost.rounds = std::max(cost.rounds, states_[own].depth.first);
            cost.rounds_between_hosts = std::max(cost.rounds_between_hosts, states_[own].depth.second);
            cost.member_bytes = std::max(cost.member_bytes, states_[own].bytes);
        }
        CHECK(in_flight_.empty());
        cost.host_bytes = std::ranges::max(host_bytes_);
        cost.host_messages = std::ranges::max(host_messages_);
    }

    Cost cost;

private:
    using Depth = std::pair<unsigned, unsigned>;
    using Key = std::tuple<std::uint32_t, std::uint32_t, std::uint32_t>;
    struct State {
        std::size_t next = 0;
        std::vector<const Step*> expected;
        Depth depth;
        std::size_t bytes = 0;
    };

    bool take_steps(std::uint32_t own) {
        State& state = states_[own];
        const Step& step = steps_[own][state.next];
        if (step.kind == Step::Kind::send) send(own, step);
        if (step.kind == Step::Kind::receive) state.expected.push_back(&step);
        for (; step.kind == Step::Kind::wait && !state.expected.empty(); state.expected.pop_back()) {
            const auto message = in_flight_.extract({state.expected.back()->member, own, state.expected.back()->label});
            if (!message) return false;
            if (message.mapped().second != state.expected.back()->into.size()) FAIL("a message has the wrong size");
            const Depth depth = message.mapped().first;
            state.depth = {std::max(state.depth.first, depth.first), std::max(state.depth.second, depth.second)};
        }
        ++state.next;
        return true;
    }

    void send(std::uint32_t own, const Step& step) {
        State& state = states_[own];
        const bool leaves_host = own / per_host != step.member / per_host;
        const Depth depth{state.depth.first + 1, state.depth.second + (leaves_host ? 1 : 0)};
        if (!in_flight_.try_emplace({own, step.member, step.label}, depth, step.from.size()).second)
            FAIL("two messages look alike");
        state.bytes += step.from.size();
        host_bytes_[own / per_host] += leaves_host ? step.from.size() : 0;
        host_messages_[own / per_host] += leaves_host ? 1 : 0;
    }

    std::vector<std::vector<Step>> steps_;
    std::vector<State> states_ = std::vector<State>(members);
    std::map<Key, std::pair<Depth, std::size_t>> in_flight_;
    std::array<std::size_t, members / per_host> host_bytes_{};
    std::array<std::size_t, members / per_host> host_messages_{};
};

struct Case {
    const char* name = "";
    CollectiveKind kind = CollectiveKind::barrier;
    std::size_t size = 0;
    Cost most;
};

// 64 hosts need 6 rounds. Large data must cross between hosts about twice if it is combined or has one source.
constexpr std::array<Case, 8> cases{{
    {"barrier", CollectiveKind::barrier, 0, {18, 6, 0, 0, 6}},
    {"allreduce", CollectiveKind::allreduce, 8, {18, 6, 96, 48, 6}},
    {"allreduce", CollectiveKind::allreduce, mebibyte, {24, 12, 2 * mebibyte, 2 * mebibyte, 768}},
    {"broadcast", CollectiveKind::broadcast, 8, {12, 6, 96, 48, 6}},
    {"broadcast", CollectiveKind::broadcast, mebibyte, {24, 12, 4 * mebibyte, 2 * mebibyte, 13}},
    {"reduce", CollectiveKind::reduce, 8, {12, 6, 8, 8, 1}},
    {"reduce", CollectiveKind::reduce, mebibyte, {24, 12, 2 * mebibyte, 2 * mebibyte, 448}},
    {"allgather", CollectiveKind::allgather, 8, {18, 6, std::size_t{7} * 8 * members, std::size_t{8} * members, 12}},
}};

}  // namespace

TEST_CASE("collectives among 64 hosts of 64 members take the rounds and bytes of the best known algorithms") {
    for (const Case& each : cases) {
        const Cost cost = Walk(steps_of(each.kind, each.size, 1000)).cost;
        std::printf(
            "# %s of %zu bytes: %u rounds, %u between hosts; a member sends %zu bytes, and a host %zu in %zu "
            "messages\n",
            each.name, each.size, cost.rounds, cost.rounds_between_hosts, cost.member_bytes, cost.host_bytes,
            cost.host_messages);
        CAPTURE(each.name, each.size);
        CHECK(cost.rounds <= each.most.rounds);
        CHECK(cost.rounds_between_hosts <= each.most.rounds_between_hosts);
        CHECK(cost.member_bytes <= each.most.member_bytes);
        CHECK(cost.host_bytes <= each.most.host_bytes);
        CHECK(cost.host_messages <= each.most.host_messages);
    }
}

}  // namespace schedules
