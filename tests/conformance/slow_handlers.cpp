// What the helper does while the program's code runs inside a call of weft's.

#include "support/pattern.hpp"
#include "support/streams.hpp"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace test::slow_handlers {

using weft::Peer;
using weft::Rank;

namespace {

enum class Site : std::uint8_t { handler, call, own_message, placement, callback, predicate, error_callback };

constexpr weft::Message<weft::Bytes> first{1};
constexpr weft::Message<int> later{2};
constexpr weft::Message<int> news{3};
constexpr weft::Message<int> unknown{4};
constexpr weft::Call<weft::Bytes, int> question{5};
constexpr int later_count = 20;
constexpr std::size_t large = 300'000;

/// Rank 1 blocks at the site until rank 0 has done everything that needs only the helper.
class Scene {
public:
    Scene(Site site, std::size_t size) : site_(site), payload_(pattern(size, 1)) {}

    void play(Member& me) {
        std::vector<std::byte> exposed = pattern(large, 2);
        weft::Region region = me.worker.register_memory(exposed);
        const weft::Descriptor of_slow = me.worker.allgather(region.descriptor())[1];
        me.rank == 0 ? use_slow_rank(me, of_slow) : be_slow(me);
        me.worker.quiesce();
        EXPECT(matches(exposed, me.rank == 0 ? 2 : 3));
        region.close();
        me.runtime.close();
    }

private:
    void use_slow_rank(Member& me, const weft::Descriptor& region) {
        weft::Worker& worker = me.worker;
        int heard = 0;
        int answer = 0;
        weft::Counter sent;
        worker.on(news, [&](Peer /*source*/, int /*value*/) { ++heard; });
        me.meet();
        if (site_ == Site::handler || site_ == Site::placement)
            worker.send(Rank(1), first, payload_, {.completion = sent});
        if (site_ == Site::call) worker.call(Rank(1), question, payload_, {.result = &answer, .completion = sent});
        if (site_ == Site::error_callback) worker.send(Rank(1), unknown, 0);
        EXPECT(worker.wait_until([&] { return heard == 2; }, patience));

        // More frames than a ring has slots, and more bytes than the receive buffers hold.
        std::vector<std::byte> fetched(large);
        for (std::size_t at = 0; at < large; at += 1000) worker.get(region, at, std::span(fetched).subspan(at, 1000));
        EXPECT(matches(fetched, 2));
        const std::vector<std::byte> source = pattern(large, 3);
        for (int round = 0; round < 30; ++round) worker.put(region, 0, source);
        worker.send(Rank(1), weft::Tag{1}, source);
        for (int number = 0; number < later_count; ++number) worker.send(Rank(1), later, number);
        if (site_ != Site::placement) EXPECT(worker.flush(patience));
        worker.push();
        is_done_.set_value();
        if (site_ == Site::call)
            EXPECT(worker.wait_until([&] { return sent.successes() == 1; }, patience) && answer == 7);
        worker.flush();
    }

    void be_slow(Member& me) {
        weft::Worker& worker = me.worker;
        std::vector<std::byte> received(large);
        std::vector<std::byte> placed(payload_.size());
        weft::Request request;
        worker.post_receive({.tag = {1}}, received, {.completion = request});
        int handled = 0;
        bool has_blocked = false;
        const auto block = [&](Site here) {
            if (here != site_ || std::exchange(has_blocked, true)) return;
            worker.send(Rank(0), news, 0);
            worker.send(Rank(0), news, 1);  // it waits in an open frame
            EXPECT(is_done_.get_future().wait_for(patience) == std::future_status::ready);
            EXPECT_EQ(handled, 0);
        };
        const auto place = [&](const weft::Offer& /*offer*/) {
            block(Site::placement);
            return weft::Placement{placed};
        };
        const auto take = [&](Site here, weft::Bytes bytes) {
            block(here);
            EXPECT(handled == 0 && std::ranges::equal(bytes, payload_));
        };
        worker.on(first,
                  [&](Peer source, weft::Bytes bytes) {
                      if (site_ != Site::callback)
                          take(source.rank() == Rank(1) ? Site::own_message : Site::handler, bytes);
                  },
                  {.place = place});
        worker.on(question, [&](Peer /*source*/, weft::Bytes bytes) {
            take(Site::call, bytes);
            return 7;
        });
        worker.on(later, [&](Peer /*source*/, int number) { EXPECT_EQ(number, handled++); });
        if (site_ == Site::error_callback)
            worker.on_error([&](const std::exception_ptr& /*error*/) { block(Site::error_callback); });
        me.meet();
        if (site_ == Site::own_message) worker.send(worker.self(), first, payload_);
        if (site_ == Site::callback) {
            worker.send(worker.self(), first, payload_,
                        {.completion = [&](const weft::Status& /*status*/) { block(Site::callback); }});
        }
        const auto has_all = [&] {
            block(Site::predicate);
            return handled == later_count;
        };
        EXPECT(worker.wait_until(has_all, patience));
        EXPECT(has_blocked && worker.wait(request).done() && matches(received, 3));
    }

    Site site_;
    std::vector<std::byte> payload_;
    std::promise<void> is_done_;
};

}  // namespace

TEST_CASE("while a handler, a callback or a predicate is slow, its sends leave and its worker serves the peers") {
    using Case = std::pair<Site, std::size_t>;
    const Case each = GENERATE(Case{Site::handler, 8}, Case{Site::handler, 600}, Case{Site::handler, large},
                               Case{Site::call, 600}, Case{Site::own_message, 600}, Case{Site::placement, large},
                               Case{Site::callback, 8}, Case{Site::predicate, 8}, Case{Site::error_callback, 8});
    const bool is_shared = GENERATE(false, true);
    CAPTURE(each.first, each.second, is_shared);
    Scene scene(each.first, each.second);
    const auto share = [&](std::uint32_t /*rank*/, weft::Options& options) { options.shared_workers = is_shared; };
    run_job({.adjust = share, .mode = Mode::helper}, [&](Member& me) { scene.play(me); });
}

TEST_CASE("a stream of messages for a slow handler does not keep a wait from ending") {
    const std::size_t size = GENERATE(8, 100'000);
    std::atomic<bool> is_over = false;
    run_job({.mode = Mode::helper}, [&](Member& me) {
        const std::vector<std::byte> payload(size);
        std::atomic<int> handled = 0;
        me.worker.on(first, [&](Peer /*source*/, weft::Bytes /*bytes*/) {
            // It ends only when the helper has taken in the next message.
            const std::uint64_t before = me.worker.statistics().frames_received;
            me.worker.send(Rank(0), news, 0);
            const auto deadline = std::chrono::steady_clock::now() + patience;
            while (!is_over && me.worker.statistics().frames_received == before) {
                EXPECT(std::chrono::steady_clock::now() < deadline);
                std::this_thread::yield();
            }
            ++handled;
        });
        me.worker.on(news, [&](Peer source, int /*value*/) {
            if (!is_over) me.worker.send(source, first, payload);
        });
        me.meet();
        if (me.rank == 0) {
            me.worker.send(Rank(1), first, payload);
        } else {
            EXPECT(me.worker.wait_until([&] { return handled >= 3; }, patience));
            EXPECT(handled < 10);
            is_over = true;
        }
        me.runtime.close();
    });
}

}  // namespace test::slow_handlers
