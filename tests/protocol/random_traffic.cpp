#include "support/cluster.hpp"
#include "support/pattern.hpp"
#include "support/property.hpp"

#include <deque>
#include <random>

using namespace weft::detail;

namespace {

/// Random sends, some of them from handlers, between engines that take random turns. The model is a queue for each
/// pair: what was accepted must be handled once, whole and in order.
class Traffic {
public:
    Traffic(std::uint64_t seed, std::uint32_t size, const weft::Settings& settings)
        : random_(seed),
          size_(size),
          network_(seed),
          cluster_(network_, size, settings),
          expected_(std::size_t{size} * size) {
        for (std::uint32_t rank = 0; rank < size; ++rank) {
            for (weft::HandlerId id = 0; id < 2; ++id) {
                cluster_.on(rank, id, [this, rank, id](const weft::Delivery& delivery, weft::Bytes payload) {
                    handle(rank, id, delivery, payload);
                });
            }
        }
    }

    void run(int steps) {
        // Some ranks are much slower than others, so that credit runs out and backlogs fill.
        std::vector<std::uint64_t> slowness(size_);
        for (std::uint64_t& each : slowness) each = below(3) == 0 ? 40 : 1;
        for (; steps != 0; --steps) {
            const auto rank = static_cast<std::uint32_t>(below(size_));
            if (below(3) == 0) {
                const Sent kind = any_message();
                const auto to = static_cast<std::uint32_t>(below(size_));
                for (std::uint64_t count = below(4) == 0 ? below(200) : 1;
                     count != 0 && send(rank, to, kind, Origin::outside);)
                    --count;
            } else if (below(slowness[rank]) == 0) {
                cluster_[rank].progress({.may_call = below(4) != 0, .ends_burst = below(2) == 0});
            }
            RC_ASSERT(cluster_[rank].statistics().backlog_bytes <= cluster_.limits.backlog_bytes);
        }
        RC_ASSERT(cluster_.quiesce());
        for (std::uint32_t rank = 0; rank < size_; ++rank) {
            RC_ASSERT(cluster_.take_errors(rank) == std::vector<std::string>());
            RC_ASSERT(cluster_[rank].statistics().backlog_bytes == 0U);
        }
        RC_ASSERT(wrong_ == 0U);
        for (const auto& queue : expected_) RC_ASSERT(queue.empty());
        for (const auto& [lease, key] : leases_) RC_ASSERT(test::matches(lease.bytes(), key));
    }

private:
    struct Sent {
        weft::HandlerId id;
        std::size_t size;
        std::uint64_t key = 0;
    };

    std::uint64_t below(std::uint64_t limit) { return random_() % limit; }

    Sent any_message() {
        const std::size_t eager =
            weft::wire::eager_limit(weft::wire::body_limit(cluster_.limits.transport.frame_limit));
        const std::array<std::size_t, 8> sizes{0, 8, 8, below(64), below(eager), eager, eager + 1, eager + below(9000)};
        return {static_cast<weft::HandlerId>(below(2)), sizes[below(sizes.size())]};
    }

    bool send(std::uint32_t from, std::uint32_t to, Sent message, Origin origin) {
        message.key = random_();
        std::vector<std::byte> payload = test::pattern(message.size, message.key);
        const weft::Bytes bytes = payload;
        weft::Status status = cluster_.send(from, to, message.id, bytes, origin);
        if (status.code() == weft::Code::backlog_full) {
            // Too large to copy. Its buffer goes when its callback has run.
            const auto ended = [this, kept = std::make_shared<std::vector<std::byte>>(std::move(payload))](
                                   const weft::Status& end) { wrong_ += end.done() ? 0U : 1U; };
            status = cluster_.send(from, to, message.id, bytes, {.completion = ended}, origin);
        }
        wrong_ += status.failed() ? 1U : 0U;
        if (status.accepted()) expected_[from * size_ + to].push_back(message);
        return status.accepted();
    }

    void handle(std::uint32_t rank, weft::HandlerId id, const weft::Delivery& delivery, weft::Bytes payload) {
        auto& queue = expected_[delivery.source().rank().value() * size_ + rank];
        if (queue.empty() || queue.front().id != id || queue.front().size != payload.size() ||
            !test::matches(payload, queue.front().key)) {
            ++wrong_;
            return;
        }
        if (below(50) == 0) {
            if (const auto lease = delivery.lease()) leases_.emplace_back(*lease, queue.front().key);
        }
        if (below(60) == 0 && !leases_.empty()) {
            wrong_ += test::matches(leases_.front().first.bytes(), leases_.front().second) ? 0U : 1U;
            leases_.pop_front();
        }
        queue.pop_front();
        if (below(3) == 0) send(rank, static_cast<std::uint32_t>(below(size_)), any_message(), Origin::handler);
    }

    std::mt19937_64 random_;
    std::uint32_t size_;
    sim::Network network_;
    test::Cluster cluster_;
    std::vector<std::deque<Sent>> expected_;
    std::deque<std::pair<weft::Lease, std::uint64_t>> leases_;
    unsigned wrong_ = 0;
};

}  // namespace

TEST_CASE("random traffic under random quirks is handled once, whole and in order") {
    test::check_property([] {
        const auto seed = *rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>()));
        const weft::Settings settings{.aggregate = *rc::gen::weightedElement<bool>({{4, true}, {1, false}}),
                                      .memory = *rc::gen::element<std::size_t>(48, 64, 200) * 1024,
                                      .receive_buffers = *rc::gen::element<std::size_t>(2, 3, 6)};
        Traffic(seed, *rc::gen::element(1U, 2U, 3U, 5U, 12U), settings).run(1500);
    });
}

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
    CHECK(network.longest_queue() <= std::size_t{size} * cluster.limits.terms.frame_window);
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
        REQUIRE(cluster.send(rank, 0, 0, payload, {.completion = ended}, Origin::outside).pending());
        cluster[0].progress({});
    }
    for (int turn = 0; turn < 1000; ++turn) {
        cluster[0].progress({});
        cluster[size - 1].progress({});
    }
    CHECK(arrived_from == size - 1);
}
