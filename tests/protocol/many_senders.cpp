#include "support/cluster.hpp"
#include "support/pattern.hpp"

using namespace weft::detail;

TEST_CASE("300 senders flood one receiver that has 48 KiB, and what waits for it stays within its credit") {
    constexpr std::uint32_t size = 301;
    constexpr std::uint64_t each = 300;
    sim::Network network(GENERATE(1U, 2U));
    test::Cluster cluster(network, size, {.memory = 48 * 1024});
    std::vector<std::uint64_t> sent(size);
    std::vector<std::uint64_t> handled(size);
    std::uint64_t in_order = 0;
    cluster.on(0, 0, [&](weft::Peer source, weft::Bytes payload) {
        in_order += test::matches(payload, handled[source.rank().value()]++) ? 1U : 0U;
    });
    const auto send_until_all_arrive = [&] {
        for (std::uint32_t rank = 1; rank < size; ++rank) {
            for (std::uint64_t& number = sent[rank]; number < each; ++number) {
                if (!cluster.send(rank, 0, 0, test::pattern(16, number)).accepted()) break;
            }
        }
        return in_order == (size - 1) * each;
    };
    CHECK(cluster.run_until(send_until_all_arrive));
    CHECK(network.longest_queue() <= std::size_t{size} * cluster.limits.receive.frame_window);
}

TEST_CASE("senders that have stopped in mid-transfer do not keep a large message of another from arriving") {
    constexpr std::uint32_t size = 40;
    sim::Network network(0, {.rma = false});
    test::Cluster cluster(network, size, {.memory = 2 * 1024 * 1024, .frame_limit = 1024});
    std::uint32_t arrived_from = 0;
    cluster.on(0, 0, [&](weft::Peer source, weft::Bytes /*payload*/) { arrived_from = source.rank().value(); });
    const std::vector<std::byte> source = test::pattern(200'000, 0);
    const weft::Bytes payload = source;
    weft::Counter ended;
    for (std::uint32_t rank = 1; rank < size; ++rank) {
        REQUIRE(cluster.send(rank, 0, 0, payload, {.completion = ended}, Origin::program).pending());
        cluster[0].progress({});
    }
    for (int turn = 0; turn < 1000; ++turn) {
        cluster[0].progress({});
        cluster[size - 1].progress({});
    }
    CHECK(arrived_from == size - 1);
}
