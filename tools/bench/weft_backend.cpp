// weft's side of the portable patterns, which uses active messages, and the list of weft-bench's tests.

#include "bench/weft_backend.hpp"

#include "bench/active_messages.hpp"
#include "bench/patterns.hpp"

#include <algorithm>
#include <cstdint>
#include <thread>
#include <vector>

namespace tool::bench {
namespace {

constexpr weft::Message<void> reply{2};

void take_time(std::chrono::nanoseconds delay) {
    constexpr std::chrono::milliseconds worth_sleeping{1};
    if (delay >= worth_sleeping) {
        std::this_thread::sleep_for(delay);
        return;
    }
    for (const Clock::time_point end = Clock::now() + delay; Clock::now() < end;) {
    }
}

}  // namespace

template <>
class Channel<WeftBackend> {
public:
    Channel(WeftBackend& backend, const Shape& shape)
        : backend_(backend),
          other_(backend.peer(backend.rank() == 0 ? 1 : 0)),
          messages_(backend, shape.size, shape.verify) {
        messages_.listen([this](weft::Peer /*source*/) { ++received_; });
    }

    void send(std::uint64_t count) { messages_.send(other_, count); }
    void receive(std::uint64_t count) {
        expected_ += count;
        backend_.wait_until([this] { return received_ >= expected_; });
    }
    void finish() { messages_.finish(); }

private:
    WeftBackend& backend_;
    weft::Peer other_;
    ActiveMessages messages_;
    std::uint64_t received_ = 0;
    std::uint64_t expected_ = 0;
};

/// The receiver's handler acknowledges each window, so one receiver can serve many senders at once.
template <>
class Stream<WeftBackend> {
public:
    Stream(WeftBackend& backend, const Shape& shape, bool incast = false)
        : backend_(backend),
          shape_(shape),
          incast_(incast),
          messages_(backend, shape.size, shape.verify),
          senders_(backend.ranks()) {
        if (incast || shape.delay.count() != 0) {
            messages_.listen([this](weft::Peer source) {
                if (shape_.delay.count() != 0) take_time(shape_.delay);
                if (--senders_[backend_.rank_of(source)].until_reply == 0) reply_to(source);
            });
        } else {  // within a host, finding the sender would take longer than the library does for a small message
            messages_.listen([this, &only = senders_[0]](weft::Peer source) {
                if (--only.until_reply == 0) reply_to(source);
            });
        }
        backend_.worker().on(reply, [this](weft::Peer /*source*/) { ++replies_; });
    }

    ~Stream() { backend_.worker().off(reply); }

    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;

    void stream(std::uint64_t messages) {
        const std::uint32_t rank = backend_.rank();
        if (messages == 0) return;
        if (rank == (incast_ ? 0U : 1U)) {
            receive(messages);
        } else if (incast_ || rank == 0) {
            send(messages);
        }
    }

    [[nodiscard]] std::uint32_t senders() const noexcept { return incast_ ? backend_.ranks() - 1 : 1; }

private:
    struct Sender {
        std::uint64_t until_reply = 0;
        std::uint64_t after_reply = 0;
    };

    void next_window(Sender& sender) const noexcept {
        sender.until_reply = std::min(shape_.window, sender.after_reply);
        sender.after_reply -= sender.until_reply;
    }

    // Inlined, this would make the handler save registers for every message.
    [[gnu::noinline]] void reply_to(weft::Peer source) {
        Sender& sender = senders_[backend_.rank_of(source)];
        if (sender.after_reply == 0) ++streams_ended_;
        next_window(sender);
        backend_.worker().send(source, reply);
    }

    void send(std::uint64_t messages) {
        const weft::Peer receiver = backend_.peer(incast_ ? 0 : 1);
        for (Sender own{.after_reply = messages};;) {
            ++replies_awaited_;
            backend_.wait_until([this] { return replies_ >= replies_awaited_; });
            if (own.after_reply == 0) break;
            next_window(own);
            messages_.send(receiver, own.until_reply);
        }
        messages_.finish();
    }

    // The first reply is the start signal. Without it, a message could be handled before it is expected, or before rank
    // 0 has started its clock.
    void receive(std::uint64_t messages) {
        streams_ended_ = 0;
        const std::uint32_t first = incast_ ? 1 : 0;
        for (std::uint32_t rank = first; rank < first + senders(); ++rank) {
            senders_[rank].after_reply = messages;
            reply_to(backend_.peer(rank));
        }
        backend_.wait_until([this] { return streams_ended_ == senders(); });
    }

    WeftBackend& backend_;
    Shape shape_;
    bool incast_;
    ActiveMessages messages_;
    std::vector<Sender> senders_;
    std::uint32_t streams_ended_ = 0;
    std::uint64_t replies_ = 0;
    std::uint64_t replies_awaited_ = 0;
};

namespace {

/// A stream from every other rank to rank 0.
struct Incast : Stream<WeftBackend> {
    Incast(WeftBackend& backend, const Shape& shape) : Stream(backend, shape, true) {}
};

}  // namespace

std::vector<Test> weft_tests() {
    const std::vector<Test> many{
        {"incast", "every other rank floods rank 0", on_weft<Incast>, no_window, {}, Test::Kind::many},
        {"echo", "round trips of many clients with a multithreaded server", nullptr, no_window, {}, Test::Kind::echo}};
    std::vector<Test> tests = portable_tests<WeftBackend>();
    for (const auto& more :
         {many, tagged_tests(), one_sided_tests(), atomic_tests(), collective_tests(), weft_hpc_tests()}) {
        tests.insert(tests.end(), more.begin(), more.end());
    }
    return tests;
}

}  // namespace tool::bench
