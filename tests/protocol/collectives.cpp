#include "support/cluster.hpp"
#include "support/pattern.hpp"

#include <numeric>

using namespace weft::detail;

namespace {

using Words = std::vector<std::uint64_t>;

std::span<std::byte> memory_of(Words& words) {
    return std::as_writable_bytes(std::span(words));
}

void post_broadcasts(Engine& engine, std::uint64_t calls, std::span<std::byte> data, weft::Counter& ended) {
    const CollectiveArgs broadcast{.kind = CollectiveKind::broadcast, .input = data, .output = data};
    for (std::uint64_t call = 0; call < calls; ++call)
        REQUIRE(engine.modules().coll.post(0, broadcast, {ended}).pending());
}

/// Each member has `count` words of its own, and the results of one collective after another.
class Members {
public:
    Members(std::uint32_t size, std::size_t count, std::uint32_t per_host)
        : size_(size),
          network_(size),
          cluster_(network_, size, {.memory = (count > 1000 ? 2048U : 48U) * 1024}, {}, {}, per_host),
          results_(size) {
        for (std::uint32_t member = 0; member < size; ++member)
            test::fill(memory_of(values.emplace_back(count)), member);
    }

    /// Returns how many members have `expected` as their result.
    std::size_t run(CollectiveKind kind, std::uint32_t root, const Words& expected) {
        const auto args_of = [&](std::size_t member) {
            results_[member] = kind == CollectiveKind::broadcast ? values[member] : Words(expected.size());
            const bool reduces = kind == CollectiveKind::reduce || kind == CollectiveKind::allreduce;
            return CollectiveArgs{kind, root,
                                  reduces ? Reduction{weft::Reduce::sum, Number::of<std::uint64_t>()} : Reduction{},
                                  memory_of(kind == CollectiveKind::broadcast ? results_[member] : values[member]),
                                  memory_of(results_[member])};
        };
        REQUIRE(cluster_.run_collective(args_of));
        return static_cast<std::size_t>(std::count(results_.begin(), results_.end(), expected));
    }

    /// Member i has (i + j) % 3 times its first 200 words for member j.
    bool exchange_all() {
        const auto size_for = [&](std::size_t from, std::size_t to) {
            return (from + to) % 3 * std::min<std::size_t>(values[0].size() / 2, 200);
        };
        std::vector<std::vector<Words>> got(size_, std::vector<Words>(size_));
        std::vector<std::vector<weft::Bytes>> to(size_);
        std::vector<std::vector<std::span<std::byte>>> into(size_);
        const auto args_of = [&](std::size_t member) {
            for (std::size_t other = 0; other < size_; ++other) {
                got[member][other].resize(size_for(other, member));
                to[member].emplace_back(memory_of(values[member]).first(8 * size_for(member, other)));
                into[member].push_back(memory_of(got[member][other]));
            }
            return CollectiveArgs{.kind = CollectiveKind::alltoall, .to = to[member], .from = into[member]};
        };
        REQUIRE(cluster_.run_collective(args_of));
        return std::all_of(got.begin(), got.end(), [&](const std::vector<Words>& from) {
            return std::equal(from.begin(), from.end(), values.begin(), [](const Words& part, const Words& whole) {
                return std::equal(part.begin(), part.end(), whole.begin());
            });
        });
    }

    std::vector<Words> values;

private:
    std::uint32_t size_;
    sim::Network network_;
    test::Cluster cluster_;
    std::vector<Words> results_;
};

}  // namespace

TEST_CASE("every collective gives the right result for any number of members and hosts, small or large") {
    const std::uint32_t size = GENERATE(1U, 2U, 3U, 6U, 7U, 8U, 9U, 13U, 16U, 19U, 37U);
    const std::uint32_t per_host = GENERATE(1U, 4U, 6U);
    const bool has_large = (size == 9 || size == 13) && per_host != 4;
    const std::size_t count = GENERATE_COPY(take(has_large ? 3 : 2, values({2U, 131U, 8201U})));
    CAPTURE(size, count, per_host);
    Members members(size, count, per_host);
    Words sum(count);
    Words all;
    for (const Words& values : members.values) {
        std::transform(sum.begin(), sum.end(), values.begin(), sum.begin(), std::plus<>());
        all.insert(all.end(), values.begin(), values.end());
    }
    for (const std::uint32_t root : {0U, size / 2, size - 1}) {
        CHECK(members.run(CollectiveKind::broadcast, root, members.values[root]) == size);
        CHECK(members.run(CollectiveKind::reduce, root, sum) == 1);
    }
    CHECK(members.run(CollectiveKind::allreduce, 0, sum) == size);
    CHECK(members.run(CollectiveKind::allgather, 0, all) == size);
    CHECK(members.exchange_all());
}

TEST_CASE("when a member dies in a collective, no other hangs or takes wrong data for the result") {
    constexpr std::uint32_t size = 9;
    const int turns_before = GENERATE(range(4, 16));
    sim::Network network(0, sim::Quirks{});
    test::Cluster cluster(network, size, {.memory = 48 * 1024});
    std::vector<std::vector<std::byte>> data(size, std::vector<std::byte>(5000));
    data[0] = test::pattern(5000, 0);
    std::vector<weft::Request> requests(size);
    for (std::uint32_t member = 0; member < size; ++member) {
        const CollectiveArgs broadcast{
            .kind = CollectiveKind::broadcast, .input = data[member], .output = data[member]};
        REQUIRE(cluster[member].modules().coll.post(0, broadcast, {requests[member], Origin::program}).pending());
    }
    cluster.run_until([] { return false; }, turns_before);
    cluster[0].shut_down();
    static_cast<void>(cluster.send(size - 1, 0, 0, {}));  // so that one member has evidence
    for (int turn = 0; turn < 100; ++turn) {
        for (std::uint32_t member = 1; member < size; ++member) cluster[member].progress({});
    }
    for (std::uint32_t member = 1; member < size; ++member) {
        CAPTURE(turns_before, member);
        const weft::Status status = requests[member].status();
        CHECK((status.done() ? data[member] == data[0] : status.code() == weft::Code::peer_failed));
    }
}

TEST_CASE("a broadcast's root waits for nobody, until it is a bounded number of calls ahead") {
    constexpr std::uint32_t size = 5;
    constexpr std::uint64_t calls = 3 * most_calls_ahead;
    sim::Network network(GENERATE(1U, 2U));
    test::Cluster cluster(network, size, {.memory = 96 * 1024});
    std::vector<std::vector<std::uint64_t>> values(size, std::vector<std::uint64_t>(calls));
    std::iota(values[0].begin(), values[0].end(), 1);
    std::vector<weft::Counter> ended(size);
    const auto post_all = [&](std::uint32_t member) {
        for (std::uint64_t& value : values[member]) {
            const std::span<std::byte> data = weft::memory_of(value);
            const CollectiveArgs broadcast{.kind = CollectiveKind::broadcast, .input = data, .output = data};
            REQUIRE(cluster[member].modules().coll.post(0, broadcast, {ended[member]}).pending());
        }
    };
    post_all(0);
    cluster.run_until([] { return false; }, 2000);
    CHECK(ended[0].successes() == most_calls_ahead - 1);

    for (std::uint32_t member = 1; member < size; ++member) post_all(member);
    CHECK(cluster.quiesce());
    for (std::uint32_t member = 0; member < size; ++member) {
        CHECK(ended[member].successes() == calls);
        CHECK(values[member] == values[0]);
    }
}

TEST_CASE("whichever member is late, no other ends the last of a series of calls that wait for few") {
    using enum CollectiveKind;
    constexpr std::uint32_t size = 6;
    const CollectiveKind kind = GENERATE(broadcast, reduce, gather, scatter, scan, exclusive_scan);
    const std::uint32_t late = GENERATE(0U, 2U, 3U, 5U);
    CAPTURE(kind, late);
    sim::Network network(1);
    test::Cluster cluster(network, size, {.memory = 96 * 1024});
    std::vector<weft::Counter> ended(size);
    const auto post = [&](std::uint32_t member) {
        const CollectiveArgs args{.kind = kind, .root = 2, .reduction = {weft::Reduce::sum, Number::of<int>()}};
        REQUIRE(cluster[member].modules().coll.post(0, args, {ended[member]}).pending());
    };
    for (std::uint32_t member = 0; member < size; ++member) {
        for (std::uint64_t call = member == late ? 1 : 0; call < most_calls_ahead; ++call) post(member);
    }
    const auto all_have_ended = [&](std::uint64_t calls) {
        return std::ranges::all_of(ended, [&](const weft::Counter& each) { return each.successes() == calls; });
    };
    REQUIRE(cluster.run_until([&] { return all_have_ended(most_calls_ahead - 1); }));
    cluster.run_until([] { return false; }, 500);
    CHECK(all_have_ended(most_calls_ahead - 1));
    post(late);
    CHECK(cluster.run_until([&] { return all_have_ended(most_calls_ahead); }));
}

TEST_CASE("a root that posts many broadcasts between turns sends each in one large frame") {
    constexpr std::uint64_t calls = most_calls_ahead - 1;
    sim::Network network(0, sim::Quirks{.takes_large_frames = true});
    test::Cluster cluster(network, 2, {});
    std::vector<std::vector<std::byte>> data(2, std::vector<std::byte>(24'000));
    std::vector<weft::Counter> ended(2);
    for (const std::uint32_t member : {1U, 0U}) {
        post_broadcasts(cluster[member], calls, data[member], ended[member]);
        cluster.run_until([&] { return ended[1].successes() == calls; }, 2000);
    }
    CHECK(ended[1].successes() == calls);
    CHECK(cluster[0].statistics().frames_sent < calls + 8);
}

TEST_CASE("no small step of a call that has ended waits for its sender's next turn") {
    constexpr std::uint64_t calls = most_calls_ahead - 2;
    sim::Network network(0, sim::Quirks{});
    test::Cluster cluster(network, 2, {.memory = 96 * 1024});
    REQUIRE(cluster.run_collective([](std::size_t /*member*/) { return CollectiveArgs{}; }));
    std::vector<std::vector<std::byte>> data(2, std::vector<std::byte>(small_step));
    std::vector<weft::Counter> ended(2);
    for (const std::uint32_t member : {1U, 0U}) {
        post_broadcasts(cluster[member], calls, data[member], ended[member]);
    }
    for (int turn = 0; turn < 1000; ++turn) cluster[1].progress({});
    CHECK(ended[0].successes() > 2);
    CHECK(ended[1].successes() == ended[0].successes());
    CHECK(cluster.run_until([&] { return ended[0].successes() + ended[1].successes() == 2 * calls; }));
}

// Some of these pairs send each other nothing, and some wait for nothing.
TEST_CASE("whichever two calls the members make, none hangs, some hear of it, and the group goes on") {
    struct Call {
        CollectiveKind kind;
        std::uint32_t root;
    };
    constexpr std::array<Call, 8> calls{{{CollectiveKind::barrier, 0},
                                         {CollectiveKind::broadcast, 0},
                                         {CollectiveKind::broadcast, 1},
                                         {CollectiveKind::reduce, 0},
                                         {CollectiveKind::reduce, 1},
                                         {CollectiveKind::allreduce, 0},
                                         {CollectiveKind::allgather, 0},
                                         {CollectiveKind::quiesce, 0}}};
    const std::uint32_t size = GENERATE(2U, 3U, 6U);
    const std::size_t bytes = GENERATE(8UL, 5000UL);
    const std::uint32_t odd = GENERATE(0U, 1U);
    sim::Network network(size + odd);
    test::Cluster cluster(network, size, {.memory = 96 * 1024});
    std::vector<std::vector<std::byte>> memory(size, std::vector<std::byte>(size * bytes));

    for (std::size_t pair = 0; pair < calls.size() * calls.size(); ++pair) {
        if (pair / calls.size() == pair % calls.size()) continue;
        CAPTURE(size, bytes, odd, pair);
        std::vector<weft::Request> requests(size);
        for (std::uint32_t member = 0; member < size; ++member) {
            const Call call = calls[member == odd ? pair / calls.size() : pair % calls.size()];
            const bool has_data = call.kind != CollectiveKind::barrier && call.kind != CollectiveKind::quiesce;
            const std::span<std::byte> data = std::span(memory[member]).first(has_data ? bytes : 0);
            const CollectiveArgs args{
                call.kind, call.root, {}, data, call.kind == CollectiveKind::allgather ? memory[member] : data};
            REQUIRE(cluster[member].modules().coll.post(0, args, {requests[member]}).pending());
        }
        int turns = 0;
        const auto have_ended = [&] {
            const bool ticks = ++turns % 50 == 0;
            for (std::uint32_t member = 0; ticks && member < size; ++member) cluster[member].tick();
            return std::ranges::none_of(requests, [](const weft::Request& each) { return each.status().pending(); });
        };
        REQUIRE(cluster.run_until(have_ended));
        REQUIRE(cluster.quiesce());

        std::string told;
        for (std::uint32_t member = 0; member < size; ++member) {
            told += requests[member].status().message();
            for (const std::string& error : cluster.take_errors(member)) told += error;
        }
        CHECK_CONTAINS(told, "disagree on a collective call");
    }
}
