// The parts of providers/local, with all workers driven by the test's one thread.

#include "base/resource_limits.hpp"
#include "base/secrets.hpp"
#include "local/local_transport.hpp"
#include "sim/network.hpp"
#include "support/cluster.hpp"
#include "support/pattern.hpp"
#include "support/sink.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <deque>
#include <filesystem>
#include <thread>

using namespace weft::detail;
using namespace weft::detail::local;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t frame_limit = 1024;
constexpr std::array<std::byte, 8> word{};

/// The first of two ranks.
std::shared_ptr<Node> node_of(std::uint32_t workers, std::size_t frame_bytes = 4 * frame_limit,
                              std::size_t slot_bytes = 0) {
    Segment segment(Node::layout_for(workers, workers, frame_limit, frame_bytes, slot_bytes));
    const std::array handles{segment.handle()};
    auto node = std::make_shared<Node>(Node::Config{{0}, 0, 2}, std::move(segment));
    node->join(handles);
    return node;
}

/// Two workers that share memory, and one on another host.
struct Trio {
    static constexpr TransportOptions options{
        .frame_limit = frame_limit, .buffer_count = 2, .buffer_size = 4096, .peers = 3};

    Trio() {
        std::vector<Address> addresses;
        addresses.reserve(ends.size());
        for (auto& end : ends) addresses.push_back((end = network.open(options))->address());
        for (const auto& end : ends) end->set_peers(addresses);
        for (const std::uint32_t index : {0U, 1U}) {
            ends[index] = std::make_unique<LocalTransport>(std::move(ends[index]), node, index, options);
        }
    }

    weft::Status send(PeerIndex from, PeerIndex to) { return ends[from]->send(to, {word, nullptr, 0}, sinks[from]); }
    std::size_t poll(PeerIndex index) { return ends[index]->poll(sinks[index]); }

    [[nodiscard]] bool is_woken(PeerIndex index) const {
        const WaitSet set = ends[index]->wait_set();
        REQUIRE(set.complete);
        return std::ranges::any_of(set.descriptors(), [](int descriptor) {
            pollfd readable{descriptor, POLLIN, 0};
            return ::poll(&readable, 1, 0) == 1;
        });
    }

    void fall_asleep(PeerIndex index) {
        for (int turn = 0; turn < 10 && (poll(index) != 0 || !ends[index]->arm()); ++turn) {
        }
        REQUIRE(!is_woken(index));
    }

    sim::Network network{0, {}};
    std::shared_ptr<Node> node = node_of(2);
    std::array<test::Sink, 3> sinks;
    std::array<std::unique_ptr<Transport>, 3> ends;
};

/// Worker 1 reads 2 MiB of worker 0's.
struct Reading : Trio {
    Reading() { REQUIRE(ends[1]->read(0, exposure->remote, into, nullptr, sinks[1]).pending()); }

    [[nodiscard]] bool has_copied(std::size_t offset) const {
        return std::memcmp(&into[offset], &from[offset], 64) == 0;
    }

    std::vector<std::byte> from = test::pattern(std::size_t{2} << 20U, 1);
    std::vector<std::byte> into = std::vector<std::byte>(from.size());
    std::unique_ptr<Registration> exposure = ends[0]->register_for(1, from, Access::remote_read);
};

bool may_copy() {
    const std::string reason = node_of(1)->why_two_copies();
    if (!reason.empty()) test::skip(reason);
    return reason.empty();
}

struct NoAssistant final : Rings::CopyAssistant {
    void on_copy_request(LocalPeer& /*local_peer*/, weft::Bytes /*request*/) override {
        FAIL("nobody has asked for help");
    }
};

std::size_t resident_bytes(const Area& area) {
    const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
    std::vector<unsigned char> pages(area.layout().area_size() / page);
    REQUIRE(mincore(area.frames().data(), area.layout().area_size(), pages.data()) == 0);
    return page * static_cast<std::size_t>(std::ranges::count_if(pages, [](unsigned char bits) { return bits & 1U; }));
}

}  // namespace

TEST_CASE("a worker sleeps on shared memory and the network at once") {
    Trio trio;
    for (const PeerIndex sender : {1U, 2U, 1U, 1U, 2U}) {
        trio.fall_asleep(0);
        const std::size_t before = trio.sinks[0].frames.size();
        REQUIRE(trio.send(sender, 0).done());
        CHECK(trio.is_woken(0));
        trio.poll(0);
        CHECK(trio.sinks[0].frames.size() == before + 1);
    }
}

TEST_CASE("a frame too long for a slot is read in place, and its sender is woken when it is free") {
    Trio trio;
    const std::span<std::byte> frame = trio.ends[0]->frame_memory().first(frame_limit);
    std::ranges::copy(test::pattern(frame_limit, 3), frame.begin());
    CHECK(trio.ends[0]->send(1, {test::pattern(frame_limit, 3), nullptr, 0}, trio.sinks[0]).failed());
    CHECK(trio.ends[0]
              ->send(1, {trio.ends[0]->frame_memory().first(frame_limit + 8), nullptr, 0}, trio.sinks[0])
              .failed());
    REQUIRE(trio.ends[0]->send(1, {frame, nullptr, 0}, trio.sinks[0]).pending());
    trio.fall_asleep(0);
    CHECK(trio.sinks[0].ends.empty());
    trio.poll(1);
    CHECK(trio.sinks[1].frames.at(0) == test::pattern(frame_limit, 3));
    CHECK(trio.is_woken(0));
    trio.poll(0);
    CHECK(trio.sinks[0].ends.size() == 1);
}

TEST_CASE("a listener that waits gets one frame in place at a time, and any other gets all") {
    Trio trio;
    for (std::size_t index = 0; index < 2; ++index) {
        const weft::Bytes frame = trio.ends[0]->frame_memory().subspan(index * frame_limit, frame_limit);
        REQUIRE(trio.ends[0]->send(1, {frame, nullptr, 0}, trio.sinks[0]).pending());
    }
    const bool is_waiting = trio.sinks[1].is_waiting = GENERATE(false, true);
    trio.poll(1);
    CHECK(trio.sinks[1].frames.size() == (is_waiting ? 1 : 2));
    trio.poll(1);
    CHECK(trio.sinks[1].frames.size() == 2);
}

TEST_CASE("a send in place ends although every poll finds an arrival") {
    Trio trio;
    const weft::Bytes frame = trio.ends[0]->frame_memory().first(frame_limit);
    REQUIRE(trio.ends[0]->send(1, {frame, nullptr, 0}, trio.sinks[0]).pending());
    trio.poll(1);
    const std::vector<std::byte> answer(8);
    for (int count = 0; count < 2; ++count) {
        REQUIRE(trio.ends[1]->send(0, {answer, nullptr, 0}, trio.sinks[1]).done());
        trio.poll(0);
    }
    CHECK(trio.sinks[0].frames.size() == 2);
    CHECK(trio.sinks[0].ends.size() == 1);
}

TEST_CASE("a full ring asks for a retry, and holds up no other") {
    Trio trio;
    std::size_t sent = 0;
    while (sent < 1000 && trio.send(0, 1).done()) ++sent;
    CHECK(trio.send(0, 1).retry());
    CHECK((trio.send(1, 0).done() && trio.send(0, 2).done()));
    trio.poll(1);
    CHECK(trio.sinks[1].frames.size() == sent);
    CHECK(trio.send(0, 1).done());
}

TEST_CASE("a worker's polls and memory do not grow with its 300 idle local peers") {
    constexpr std::uint32_t workers = 301;
    const auto node = node_of(workers);
    NoAssistant helper;
    test::Sink sink;
    LocalPeers receiver(node, 0);
    Rings rings(receiver, helper);
    const auto hear_from = [&](std::uint32_t first, std::uint32_t last) {
        for (std::uint32_t worker = first; worker <= last; ++worker) {
            LocalPeers sender(node, worker);
            REQUIRE(Rings(sender, helper).send(*sender.find(0), {word, nullptr, 0}, sink).done());
        }
        for (LocalPeer* const local_peer : receiver.to_poll()) rings.collect(*local_peer, sink);
        CHECK(sink.frames.size() == last);
        for (int sweep = 0; sweep < 2; ++sweep) receiver.sweep();
    };
    hear_from(1, 1);
    const std::size_t with_one = resident_bytes(receiver.own());
    CHECK(with_one <= 4 * frame_limit + 2 * static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
    hear_from(2, workers - 1);
    CHECK(receiver.to_poll().size() == 4);
    CHECK(resident_bytes(receiver.own()) <= with_one + std::size_t{workers} * 1024);
}

TEST_CASE("a large copy needs no help, and takes it if the other side polls") {
    if (!may_copy()) return;
    const bool helped = GENERATE(false, true);
    Reading reading;
    if (helped) reading.poll(0);
    CHECK(!reading.has_copied(0));
    CHECK(reading.has_copied(reading.from.size() - 64) == helped);
    for (int turn = 0; turn < 100 && reading.sinks[1].ends.empty(); ++turn) reading.poll(1);
    CHECK((reading.sinks[1].ends.size() == 1 && reading.sinks[1].ends[0].done() && reading.into == reading.from));
}

TEST_CASE("memory that has been taken back is not copied, from either side") {
    if (!may_copy()) return;
    Reading reading;
    SECTION("by the owner of the source") {
        reading.exposure.reset();
        for (int turn = 0; turn < 100 && reading.sinks[1].ends.empty(); ++turn) reading.poll(1);
        CHECK_CONTAINS(reading.sinks[1].ends.at(0).message(), "took back");
        CHECK(reading.sinks[1].ends.at(0).code() == weft::Code::cancelled);
    }
    SECTION("by a reader that shuts down") {
        reading.ends[1]->shut_down();
    }
    struct : TransportEvents {
        void on_frame(const IncomingFrame& /*arrival*/) override {}
        void on_error(const weft::Status& /*status*/) override {}
        void on_loss(const weft::Status& /*status*/) override {}
        void on_peer_failure(PeerIndex /*peer*/, const weft::Status& /*status*/) override {}
    } indifferent;
    reading.ends[0]->poll(indifferent);
    CHECK(std::ranges::count(reading.into, std::byte{}) == std::ssize(reading.into));
}

TEST_CASE("a small copy whose key was revoked is cancelled, and the peers can still talk") {
    if (!may_copy()) return;
    Trio trio;
    std::vector<std::byte> memory(100);
    std::vector<std::byte> other = test::pattern(memory.size(), 1);
    const RemoteMemory revoked = trio.ends[0]->register_for(1, memory, Access::writable_region)->remote;
    CHECK(trio.ends[1]->write(0, revoked, other, nullptr, trio.sinks[1]).code() == weft::Code::cancelled);
    CHECK(trio.ends[1]->read(0, revoked, other, nullptr, trio.sinks[1]).code() == weft::Code::cancelled);
    CHECK((other == test::pattern(memory.size(), 1) && memory == std::vector<std::byte>(memory.size())));
    REQUIRE(trio.send(1, 0).done());
    trio.poll(0);
    CHECK(trio.sinks[0].frames.size() == 1);
}

TEST_CASE("a cancelled copy never ends and touches no more memory, and its operation can be posted again") {
    if (!may_copy()) return;
    const bool writes = GENERATE(false, true);
    const bool has_begun = GENERATE(false, true);
    Trio trio;
    CHECK((trio.ends[1]->can_cancel_rma(0) && !trio.ends[1]->can_cancel_rma(2)));
    const std::vector<std::byte> from = test::pattern(std::size_t{2} << 20U, 1);
    std::vector<std::byte> into(from.size());
    const auto exposure = trio.ends[0]->register_for(1, writes ? into : from, Access::writable_region);
    const auto post = [&] {
        return writes ? trio.ends[1]->write(0, exposure->remote, from, nullptr, trio.sinks[1])
                      : trio.ends[1]->read(0, exposure->remote, into, nullptr, trio.sinks[1]);
    };
    const auto poll_both = [&](int turns) {
        for (int turn = 0; turn < 2 * turns; ++turn) trio.poll(turn % 2 == 0 ? 0 : 1);
    };
    REQUIRE(post().pending());
    if (has_begun) poll_both(1);
    trio.ends[1]->cancel(0, trio.sinks[1]);
    std::ranges::fill(into, std::byte{});
    SECTION("later") {
        poll_both(20);
        CHECK(trio.sinks[1].ends.empty());
        CHECK(std::ranges::count(into, std::byte{}) == std::ssize(into));
    }
    SECTION("before the next poll") {}
    REQUIRE(post().pending());
    poll_both(20);
    trio.ends[1]->cancel(0, trio.sinks[1]);  // too late, and harmless
    CHECK((trio.sinks[1].ends.size() == 1 && trio.sinks[1].ends[0].done() && into == from));
}

TEST_CASE("a copy can be cancelled while its helper is stopped with a chunk claimed") {
    if (!may_copy()) return;
    Reading reading;
    // Play the helper up to the point where it has claimed the last chunk. The owner then waits for that.
    std::atomic<Claims>& shared = reading.node->area_at(0).ring_from(1).claims[0];
    Claims claims = shared.load();
    --claims.back;
    claims.assistant_is_busy = 1;
    shared.store(claims);
    const auto keys = reading.node->area_at(1).keys();
    const auto key = std::ranges::find_if(keys, [](const auto& entry) { return entry.load() != 0; });
    REQUIRE(key != keys.end());
    const RemoteMemory destination{reinterpret_cast<std::uintptr_t>(reading.into.data()), {key->load()}};
    for (int turn = 0; turn < 100; ++turn) reading.poll(1);
    REQUIRE(reading.sinks[1].ends.empty());

    reading.ends[1]->cancel(0, reading.sinks[1]);
    std::ranges::fill(reading.into, std::byte{});
    reading.fall_asleep(1);

    // The helper resumes.
    LocalPeers helper(reading.node, 0);
    CHECK(Keys(helper).copy(*helper.find(1), Direction::write, reading.from, destination).code() ==
          weft::Code::cancelled);
    for (const PeerIndex index : {0U, 1U}) reading.poll(index);
    CHECK(reading.sinks[1].ends.empty());
    CHECK(std::ranges::count(reading.into, std::byte{}) == std::ssize(reading.into));
}

TEST_CASE("a new key never replaces a live one in the table") {
    LocalPeers owner(node_of(2), 0);
    Keys keys(owner);
    for (std::atomic<std::uint64_t>& entry : owner.own().keys()) entry = 1;
    CHECK(keys.expose(*owner.find(1), word) == nullptr);
    CHECK(std::ranges::all_of(owner.own().keys(), [](const auto& entry) { return entry.load() == 1; }));
    for (std::atomic<std::uint64_t>& entry : owner.own().keys()) entry = 0;
    CHECK(keys.expose(*owner.find(1), word) != nullptr);
}

TEST_CASE("a thread that sleeps is woken for a copy that another begins") {
    if (!may_copy()) return;
    Trio trio;
    std::vector<std::byte> from(100'000);
    std::vector<std::byte> into(from.size());
    const auto exposure = trio.ends[0]->register_for(1, from, Access::remote_read);
    trio.fall_asleep(1);
    REQUIRE(trio.ends[1]->read(0, exposure->remote, into, nullptr, trio.sinks[1]).pending());
    CHECK(trio.is_woken(1));
}

TEST_CASE("a worker's area can be used again after a failed start") {
    Trio trio;
    trio.ends[1].reset();
    const LocalPeers first(trio.node, 0);
    const LocalPeer second(*trio.node, 0, 1);
    CHECK(first.has_left(second));
    const LocalTransport again(trio.network.open(Trio::options), trio.node, 1, Trio::options);
    CHECK(!first.has_left(second));
}

TEST_CASE("local peers that do not poll leave frames for one that does, and for other hosts") {
    const std::uint32_t busy = GENERATE(50U, 150U);
    const std::uint32_t local_workers = busy + 2;
    const weft::Settings settings{.memory = frame_limit * 128 * 6, .frame_limit = frame_limit};
    const Limits limits(resolve_settings(settings, {}), local_workers + 1);
    const auto node = node_of(local_workers, limits.send_bytes(), std::size_t{1} << 20U);
    sim::Network network(0, {.wait_descriptor = false});
    test::Cluster cluster(network, local_workers + 1, settings,
                          [&](std::unique_ptr<Transport>& end, std::uint32_t index) {
                              if (index < local_workers)
                                  end = std::make_unique<LocalTransport>(std::move(end), node, index, limits.transport);
                          });
    const std::vector<std::byte> payload(240);
    for (std::uint32_t peer = 2; peer < local_workers; ++peer) {
        for (int message = 0; message < 16 && cluster.send(0, peer, 1, payload).done(); ++message)
            cluster[0].progress({});
    }
    const std::uint32_t receiver = busy == 50 ? 1 : local_workers;
    bool came = false;
    cluster.on(receiver, 1, [&](weft::Peer /*source*/, weft::Bytes /*payload*/) { came = true; });
    REQUIRE(cluster.send(0, receiver, 1, payload).done());
    for (int turn = 0; turn < 100 && !came; ++turn) cluster[0].progress({}), cluster[receiver].progress({});
    CHECK(came);
}

TEST_CASE("a process is busy unless it is stopped or dead") {
    const Segment own(node_of(1)->area_at(0).layout());
    std::array<int, 2> ends{};
    REQUIRE(pipe(ends.data()) == 0);
    SegmentHandle handle = own.handle();
    handle.descriptor = dup(handle.descriptor);  // a child closes weft's own
    const pid_t child = fork();
    if (child == 0) {
        const pid_t id = std::stoi(std::filesystem::read_symlink("/proc/self"));
        if (write(ends[1], &id, sizeof(id)) < 0) _exit(1);
        alarm(60);
        while (true) sched_yield();
    }
    REQUIRE(read(ends[0], &handle.process_in_proc, sizeof(pid_t)) == sizeof(pid_t));
    const Segment theirs(handle);
    CHECK(theirs.owner_is_busy());
    for (const int signal : {SIGSTOP, SIGKILL}) {
        kill(child, signal);
        siginfo_t info{};
        waitid(P_PID, static_cast<id_t>(child), &info, (signal == SIGSTOP ? WSTOPPED : WEXITED) | WNOWAIT);
        CHECK(!theirs.owner_is_busy());
    }
    waitpid(child, nullptr, 0);
    CHECK(!theirs.owner_is_busy());
    for (const int descriptor : {ends[0], ends[1], handle.descriptor}) close(descriptor);
}

TEST_CASE("memory is taken back only once a copy has ended, and one that had not begun will copy nothing") {
    Trio trio;
    std::vector<std::byte> memory(100);
    auto exposure = trio.ends[0]->register_for(1, memory, Access::writable_region);
    Ring& ring = trio.node->area_at(0).ring_from(1);
    ring.window = {memory.data(), memory.size()};
    ring.window_key = exposure->remote.keys[0];
    std::atomic<bool> copy_ended = false;
    const std::jthread copier([&] {
        const auto deadline = std::chrono::steady_clock::now() + 60s;
        while (std::atomic_ref(ring.window.iov_len) != 0 && std::chrono::steady_clock::now() < deadline) sched_yield();
        copy_ended = true;
        ring.window_key = 0;
    });
    exposure.reset();
    CHECK(copy_ended);
    CHECK(std::atomic_ref(ring.window.iov_len).load() == 0);
}

TEST_CASE("an idle network gets a small share of the polls, and a busy one gets all") {
    PollThrottle throttle;
    PollThrottle::Clock::time_point now(1h);
    const auto polls_in = [&](int turns, std::chrono::nanoseconds cost) {
        int polls = 0;
        for (; turns != 0; --turns, now += 20ns) {
            if (!throttle.is_due(now)) continue;
            throttle.note_poll(now, now + cost, false);
            now += cost;
            ++polls;
        }
        return polls;
    };
    CHECK(polls_in(100'000, 250ns) == 500);
    throttle.note_activity();
    CHECK(polls_in(500, 250ns) == 500);
    CHECK(polls_in(100'000, 250ns) < 1000);
    CHECK(polls_in(1000, 30us) > 800);  // as when it serves a peer's reads
    now += 1s;
    CHECK(polls_in(1, 250ns) == 1);  // a program that seldom polls is not kept waiting
}

TEST_CASE("one worker wakes 1,023 others that have not yet read their doorbells") {
    if (allow_descriptors(2048) < 2048) SKIP_TEST("it needs 2,048 descriptors");
    const std::uint64_t nonce = Secrets().next();
    std::deque<Doorbell> doorbells;
    for (std::uint32_t worker = 0; worker < 1024; ++worker) doorbells.emplace_back(Doorbell::Name{nonce, worker});
    for (std::uint32_t worker = 1; worker < 1024; ++worker) doorbells[0].ring({nonce, worker});
    CHECK(std::ranges::count_if(doorbells, &Doorbell::drain) == 1023);
}
