#pragma once

#include "base/list.hpp"
#include "base/log.hpp"
#include "base/secrets.hpp"
#include "verbs/queue_pair.hpp"
#include "verbs/ud_connector.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

namespace weft::detail::verbs {

/// The time, accurate to a few milliseconds and cheap enough to read in every poll.
Time coarse_now() noexcept;

/// A worker's peers, and the life cycle of the RC queue pair to each.
///
/// Whichever end first wants to post creates its queue pair, and repeats a connect message over UD. An end that
/// receives one connects its own queue pair and, unless the other is ready already, answers that it is ready. An end
/// that gets that answer may post, and begins with an empty send, which reliably tells the other the same. No request
/// is posted to a peer that has not answered, so none times out because the peer is busy.
class Peers {
public:
    /// Throws if the UD queue pair cannot be created.
    Peers(PairResources& resources, std::uint32_t ud_depth, Log log);

    [[nodiscard]] Address address() const { return own_.encode(); }
    void set_job(std::span<const Address> addresses);
    void add(PeerIndex index, const Address& address, ConnectionIds ids);
    void abandon(PeerIndex index) noexcept;
    void remove(PeerIndex index) noexcept;

    Status post(PeerIndex index, const WorkRequest& request) {
        Channel* const channel = index < remotes_.size() ? remotes_[index].channel : nullptr;
        return channel != nullptr && channel->stage == Stage::open ? channel->pair.post(request) : approach(index);
    }

    void on_ud_completion(const ibv_wc& completion, TransportEvents& listener);
    void on_work_completion(const ibv_wc& completion, std::optional<Time> time, TransportEvents& listener);
    void on_empty_send(std::uint32_t pair) noexcept;
    void on_pair_error(std::uint32_t pair, const Status& cause, TransportEvents& listener);

    /// The queue pair will take no more buffers from the shared queue.
    void on_last_receive(std::uint32_t pair) noexcept;

    /// Fails every peer, for good. The listener is told of the first cause only.
    void fail_all(const Status& cause, TransportEvents& listener);

    /// Destroys the failed queue pairs that have been flushed, given that all completions from before `drained` have
    /// been handled. Returns how many it destroyed.
    std::size_t reap(Time drained);

private:
    enum class Stage : std::uint8_t { made, connected, open, ending };

    struct Channel {
        Channel(PairResources& resources, std::uint32_t first_packet) : pair(resources, first_packet) {}

        QueuePair pair;
        Stage stage = Stage::made;
        std::shared_ptr<ibv_ah> address;  // until it is open
        PeerIndex peer = 0;
        Time due = {};  // when to resend the connect message, or to destroy it
        Time pause = {};
        Time unanswered = {};  // the pauses so far
        Status failure;
        Channel* next = nullptr;
    };

    struct Remote {
        Path path;
        ConnectionIds ids;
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
    [[nodiscard]] std::optional<PeerIndex> sender_of(const ConnectMessage& message) const;
    void on_connect_message(PeerIndex index, const ConnectMessage& message);
    [[nodiscard]] Channel* find(std::uint32_t pair) noexcept;
    static void open(Channel& channel) noexcept;
    void end(Remote& remote, const Status& cause) noexcept;

    PairResources& resources_;
    Log log_;
    bool warned_ = false;
    Secrets secrets_;
    PortAddress own_;
    PeerIndex self_ = 0;
    std::size_t job_size_ = 0;
    std::vector<Remote> remotes_;
    std::unordered_map<std::uint64_t, PeerIndex> added_;                    // by our half of the ids
    std::unordered_map<std::uint32_t, std::unique_ptr<Channel>> channels_;  // by the queue pair's number
    List<Channel> ending_;
    Status failure_;
    UdConnector connector_;
};

}  // namespace weft::detail::verbs
