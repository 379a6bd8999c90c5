#include "support/cluster.hpp"
#include "support/pattern.hpp"

#include <bit>

using namespace weft::detail;

namespace {

using Words = std::vector<std::uint64_t>;

std::span<std::byte> memory_of(Words& words) {
    return std::as_writable_bytes(std::span(words));
}

/// Each member has `count` words of its own, and the results of one collective after another.
class Members {
public:
    Members(std::uint32_t size, std::size_t count)
        : size_(size), network_(size), cluster_(network_, size, {.memory = 48 * 1024}), results_(size) {
        for (std::uint32_t member = 0; member < size; ++member)
            test::fill(memory_of(values.emplace_back(count)), member);
    }

    /// Returns how many members have `expected` as their result.
    std::size_t run(Purpose purpose, std::uint32_t root, const Words& expected) {
        const auto assignment_of = [&](std::size_t member) {
            results_[member] = purpose == Purpose::broadcast ? values[member] : Words(expected.size());
            const bool reduces = purpose == Purpose::reduce || purpose == Purpose::allreduce;
            return Assignment{purpose, root,
                              reduces ? Reduction{weft::Reduce::sum, Number::of<std::uint64_t>()} : Reduction{},
                              memory_of(purpose == Purpose::broadcast ? results_[member] : values[member]),
                              memory_of(results_[member])};
        };
        REQUIRE(cluster_.run_collective(assignment_of));
        return static_cast<std::size_t>(std::count(results_.begin(), results_.end(), expected));
    }

    /// Member i has (i + j) % 3 times its first 200 words for member j.
    bool exchange_all() {
        const auto size_for = [&](std::size_t from, std::size_t to) {
            return (from + to) % 3 * std::min<std::size_t>(values[0].size() / 2, 200);
        };
        std::vector<std::vector<Words>> got(size_, std::vector<Words>(size_));
        const auto assignment_of = [&](std::size_t member) {
            Assignment assignment{Purpose::alltoall};
            for (std::size_t other = 0; other < size_; ++other) {
                got[member][other].resize(size_for(other, member));
                assignment.to.emplace_back(memory_of(values[member]).first(8 * size_for(member, other)));
                assignment.from.push_back(memory_of(got[member][other]));
            }
            return assignment;
        };
        REQUIRE(cluster_.run_collective(assignment_of));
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

TEST_CASE("every collective gives the right result for any number of members, inline or fetched") {
    const std::uint32_t size = GENERATE(1U, 2U, 3U, 6U, 7U, 8U, 9U, 13U, 16U, 19U, 37U);
    const std::size_t count = GENERATE(2U, 131U);
    CAPTURE(size, count);
    Members members(size, count);
    Words sum(count);
    Words all;
    for (const Words& values : members.values) {
        std::transform(sum.begin(), sum.end(), values.begin(), sum.begin(), std::plus<>());
        all.insert(all.end(), values.begin(), values.end());
    }
    for (const std::uint32_t root : {0U, size / 2, size - 1}) {
        CHECK(members.run(Purpose::broadcast, root, members.values[root]) == size);
        CHECK(members.run(Purpose::reduce, root, sum) == 1);
    }
    CHECK(members.run(Purpose::allreduce, 0, sum) == size);
    CHECK(members.run(Purpose::allgather, 0, all) == size);
    CHECK(members.exchange_all());
}

TEST_CASE("a collective takes a logarithmic number of rounds") {
    const std::uint32_t size = GENERATE(5U, 1000U, 4096U);
    const Purpose purpose =
        GENERATE(Purpose::barrier, Purpose::broadcast, Purpose::reduce, Purpose::allreduce, Purpose::allgather);
    std::vector<std::byte> memory(std::size_t{size} * 1024);
    const std::span<std::byte> data = std::span(memory).first(purpose == Purpose::barrier ? 0 : 1024);
    const Assignment assignment{purpose, 0, {}, data, purpose == Purpose::allgather ? memory : data};
    for (const std::uint32_t member : {0U, 1U, size / 2, size - 1}) {
        const Plan plan(assignment, member, size, 512);
        const auto rounds = std::count_if(plan.steps.begin(), plan.steps.end(),
                                          [](const Step& step) { return step.kind == Step::Kind::wait; });
        CHECK(rounds <= 3 * static_cast<long>(std::bit_width(size)) + 2);
    }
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
        const Assignment broadcast{.purpose = Purpose::broadcast, .input = data[member], .output = data[member]};
        REQUIRE(cluster[member].collectives().post(0, broadcast, requests[member], Origin::outside).pending());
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
