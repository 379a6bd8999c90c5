#pragma once

#include "base/list.hpp"
#include "base/log.hpp"
#include "base/secrets.hpp"
#include "verbs/hellos.hpp"
#include "verbs/queue_pair.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

namespace weft::detail::verbs {

/// Good to a few milliseconds, and cheap enough for every poll.
Time coarse_now() noexcept;

/// A worker's peers, and the life of the queue pair to each.
///
/// Whichever end first wants to post makes its queue pair, and repeats a hello. An end that hears one connects its own
/// and, unless the other is ready already, answers that it is. An end that hears so may post, and begins with an empty
/// send, which reliably tells the other the same. No request is posted to a peer that has not answered, so none times
/// out because the peer is busy.
class Peers {
public:
    /// Throws.
    Peers(PairCommons& commons, std::uint32_t hello_depth, Log log);

    [[nodiscard]] Address address() const { return own_.encode(); }
    void set_job(std::span<const Address> addresses);
    void add(PeerIndex index, const Address& address, Pairing pairing);
    void abandon(PeerIndex index) noexcept;
    void remove(PeerIndex index) noexcept;

    Status post(PeerIndex index, const WorkRequest& request) {
        Channel* const channel = index < remotes_.size() ? remotes_[index].channel : nullptr;
        return channel != nullptr && channel->stage == Stage::open ? channel->pair.post(request) : approach(index);
    }

    void on_hello_completion(const ibv_wc& completion, Listener& listener);
    void on_work_completion(const ibv_wc& completion, std::optional<Time> time, Listener& listener);
    void on_empty_send(std::uint32_t pair) noexcept;
    void on_pair_error(std::uint32_t pair, const Status& cause, Listener& listener);

    /// The queue pair will take no more buffers from the shared queue.
    void on_last_receive(std::uint32_t pair) noexcept;

    /// Fails every peer, for good. The listener is told of the first cause only.
    void fail_all(const Status& cause, Listener& listener);

    /// Destroys the queue pairs that are over, given that all completions from before `drained` have been handled.
    /// Returns how many.
    std::size_t reap(Time drained);

private:
    enum class Stage : std::uint8_t { made, connected, open, ending };

    struct Channel {
        Channel(PairCommons& commons, std::uint32_t first_packet) : pair(commons, first_packet) {}

        QueuePair pair;
        Stage stage = Stage::made;
        std::shared_ptr<ibv_ah> address;  // until it is open
        PeerIndex peer = 0;
        Time due = {};  // the next hello, or the end
        Time pause = {};
        Time unanswered = {};  // the pauses so far
        Status failure;
        Channel* next = nullptr;
    };

    struct Remote {
        Path path;
        Pairing pairing;
        Channel* channel = nullptr;  // from the first use until a failure
        Status failure;
        bool known = false;
        std::uint8_t look_ups_missed = 0;
    };

    Status approach(PeerIndex index);
    Channel& channel_of(PeerIndex index);
    static bool may_try_again(Remote& remote, const Error& error) noexcept;
    void warn_of_silence(PeerIndex index);
    bool greet(const Remote& remote);
    [[nodiscard]] std::optional<PeerIndex> sender_of(const Hello& hello) const;
    void on_hello(PeerIndex index, const Hello& hello);
    [[nodiscard]] Channel* find(std::uint32_t pair) noexcept;
    static void open(Channel& channel) noexcept;
    void end(Remote& remote, const Status& cause) noexcept;

    PairCommons& commons_;
    Log log_;
    bool warned_ = false;
    Secrets secrets_;
    PortAddress own_;
    PeerIndex self_ = 0;
    std::size_t job_size_ = 0;
    std::vector<Remote> remotes_;
    std::unordered_map<std::uint64_t, PeerIndex> added_;                    // by our half of the pairing
    std::unordered_map<std::uint32_t, std::unique_ptr<Channel>> channels_;  // by the queue pair's number
    List<Channel> ending_;
    Status failure_;
    Hellos hellos_;
};

}  // namespace weft::detail::verbs
