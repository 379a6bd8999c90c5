#include "support/steps.hpp"

#include <weft/coroutine.hpp>

#include <array>
#include <thread>

namespace test::coroutines {

using weft::Match;
using weft::Peer;
using weft::Request;
using weft::Tag;
using weft::Task;

namespace {

constexpr weft::Call<int, int> twice{1};
constexpr std::size_t size = 100'000;

void finish(Member& me, const Task& task) {
    me.until([&] { return task.done(); });
    task.throw_if_failed();
}

Task note_outcome(const Request& request, std::string& text) {
    const weft::Status status = co_await request;
    text += text_of(status);
}

Task use_everything(Member& me, Window& window) {
    weft::Worker& worker = me.worker;
    const Memory source = pattern(size, 5);
    Memory room(size);
    Request request;
    Request other;

    worker.post_receive(Match{me.next, Tag{1}}, room, {.completion = request});
    worker.send(me.next, Tag{1}, source, {.completion = other});
    (co_await request).throw_if_failed();
    (co_await other).throw_if_failed();
    EXPECT(room == source);

    worker.put(window.next, 0, source, {.remote_completion = request});
    (co_await request).throw_if_failed();
    fill(room, 0);
    worker.get(window.next, 0, room, {request});
    (co_await request).throw_if_failed();
    EXPECT(room == source);

    std::uint64_t previous = 0;
    worker.atomic(window.next, 0, weft::Atomic<std::uint64_t>{weft::AtomicOp::swap, 0}, {&previous, request});
    (co_await request).throw_if_failed();
    EXPECT_EQ(previous, pattern_word(5, 0));

    std::array<int, 1> value{1};
    for (int round = 0; round < 10; ++round) {
        worker.call(me.next, twice, value[0], {value.data(), request});
        (co_await request).throw_if_failed();
        worker.allreduce(weft::Reduce::sum, value, value, {request});
        (co_await request).throw_if_failed();
    }
    EXPECT_EQ(value[0], 1 << 20);

    window.region.close(request);
    (co_await request).throw_if_failed();
}

void every_kind_of_operation_can_be_awaited(Member& me) {
    Window window(me, size);
    const Handling answering(me, twice, [](Peer /*source*/, int value) { return 2 * value; });
    finish(me, use_everything(me, window));
    me.worker.quiesce();
}

void a_request_that_has_ended_gives_its_status_at_once(Member& me) {
    Request request;
    std::string text;
    EXPECT(note_outcome(request, text).done() && text == "done");
    EXPECT(me.worker.cancel(me.worker.post_receive(Match{}, {}, {.completion = request})));
    EXPECT_CONTAINS(outcome(me, request), "cancelled");
    EXPECT(note_outcome(request, text).done() && text.starts_with("donecancelled"));
}

Task wait_after_resuming(Member& me, const Request& request, std::thread::id& resumed_on) {
    static_cast<void>(co_await request);
    resumed_on = std::this_thread::get_id();
    me.worker.progress();
}

void a_coroutine_resumes_where_callbacks_run_and_must_not_wait(Member& me) {
    Request request;
    std::thread::id resumed_on;
    me.worker.post_receive(Match{}, {}, {.completion = request});
    const Task task = wait_after_resuming(me, request, resumed_on);
    EXPECT(!task.done());
    task.throw_if_failed();
    me.worker.send(me.worker.self(), Tag{}, {});
    EXPECT_ERROR(finish(me, task), "wait_in_handler: ");
    EXPECT((resumed_on != std::this_thread::get_id()) == (target().mode == Mode::handlers));
}

void one_coroutine_at_a_time_awaits_a_request_and_a_destroyed_one_is_not_resumed(Member& me) {
    Request request;
    std::array<std::string, 3> texts;
    me.worker.post_receive(Match{}, {}, {.completion = request});
    Task task = note_outcome(request, texts[0]);
    EXPECT_ERROR(note_outcome(request, texts[1]).throw_if_failed(), "already awaits");
    {
        const Task dropped = std::move(task);
    }
    task = note_outcome(request, texts[2]);
    me.worker.send(me.worker.self(), Tag{}, pattern(8, 0));
    finish(me, task);
    EXPECT(texts[0].empty() && texts[1].empty() && texts[2].starts_with("truncated: "));
}

Task count_up(Member& me, int rounds, int& total) {
    Request request;
    for (int round = 0; round < rounds; ++round) {
        int result = 0;
        me.worker.call(me.next, twice, round, {&result, request});
        (co_await request).throw_if_failed();
        total += result;
    }
}

// With a progress thread, some of these requests end just as their coroutine suspends.
void many_coroutines_are_each_resumed_once_for_each_request(Member& me) {
    const Handling answering(me, twice, [](Peer /*source*/, int value) { return 2 * value; });
    std::vector<int> totals(500);
    std::vector<Task> tasks;
    tasks.reserve(totals.size());
    for (int& total : totals) tasks.push_back(count_up(me, 4, total));
    for (const Task& task : tasks) finish(me, task);
    EXPECT(totals == std::vector<int>(totals.size(), 12));
    me.worker.quiesce();
}

}  // namespace

TEST_CASE("a coroutine can await any request, and is resumed as a callback or when closing cancels it") {
    run_job({}, [](Member& me) {
        me.start();
        every_kind_of_operation_can_be_awaited(me);
        a_request_that_has_ended_gives_its_status_at_once(me);
        a_coroutine_resumes_where_callbacks_run_and_must_not_wait(me);
        one_coroutine_at_a_time_awaits_a_request_and_a_destroyed_one_is_not_resumed(me);
        many_coroutines_are_each_resumed_once_for_each_request(me);

        Request request;
        std::string text;
        me.worker.post_receive(Match{}, {}, {.completion = request});
        const Task task = note_outcome(request, text);
        me.runtime.close();
        EXPECT(task.done() && text.starts_with("cancelled"));
    });
}

}  // namespace test::coroutines
