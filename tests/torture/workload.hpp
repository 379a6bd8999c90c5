#pragma once

#include "torture/operations.hpp"

#include <array>
#include <optional>

namespace torture {

/// How the workload fits into the program that runs it. Each may be empty.
struct Hooks {
    /// The handlers are registered, and nothing has made progress yet.
    std::function<void()> listening = {};
    /// Traffic flows.
    std::function<void()> started = {};
    /// In place of `Worker::wait_until`.
    std::function<void(const std::function<bool()>& predicate)> wait_until = {};
};

/// One rank's part. Declare it before its runtime, whose end is the last moment at which weft may use its memory.
class Workload {
public:
    struct Loss {
        std::uint32_t rank;
        Time noticed;
    };

    explicit Workload(const Plan& plan) : plan_(plan) {}

    /// Ends by closing the runtime. Throws if a contract is broken.
    void run(weft::Runtime& runtime, const Hooks& hooks = {});
    /// Call once the runtime is gone.
    void check_afterwards();

    /// The peers that failed before they had finished.
    [[nodiscard]] std::vector<Loss> losses() const;

private:
    using Operation = Operations::Operation;

    /// Who posts an operation. A handler may run inside the program's call, so each numbers its own operations.
    enum Origin : std::uint8_t { program, handler };
    /// The job's group, and one that was split from it.
    enum Scope : std::uint8_t { job, team };

    /// Starts each payload, whose other bytes follow from it. Messages that may be given up leave gaps in `number`.
    struct Header {
        std::uint32_t number = 0;  // odd if the message is sure to come
        /// For each origin, how many sure messages of this stream were accepted before this one was posted.
        std::array<std::uint32_t, 2> sure_before = {};
        std::uint16_t origin = program;
        std::uint16_t has_immediate = 0;  // which is then `number`
    };
    /// One direction of the messages to or from a peer that must keep their order.
    struct Sequence {
        std::array<std::uint32_t, 2> next_number = {};
        std::array<std::uint32_t, 2> sure = {};

        void advance_past(const Header& header);
    };
    struct Stream {
        Sequence out;
        Sequence in;
        bool has_gap = false;
        bool may_have_gap = false;
    };
    struct Regions {
        weft::Descriptor open;
        weft::Descriptor closed;
    };
    /// This rank's operations on its own words in a peer's region, from one origin.
    struct Atomics {
        std::uint64_t adds_posted = 0;
        std::uint64_t adds_done = 0;
        std::uint64_t value = 0;
    };
    struct PeerModel {
        std::array<Stream, 2> active;  // by scope
        Stream tagged;
        Memory inbox;
        std::uint64_t echoes_out = 0;
        std::uint64_t echoes_in = 0;
        std::optional<Regions> regions;
        bool is_putting = false;
        bool is_appending = false;
        std::size_t appended = 0;
        std::array<Atomics, 2> atomics;  // by origin
        unsigned ends_of_active = 0;     // one comes in each scope
        bool has_end_of_tagged = false;
        std::optional<Time> failed_at;
    };
    /// What leaves no trace at its sender. Senders add and receivers subtract, so each sums to 0 over a quiet job.
    enum Balance : std::uint8_t { echoes, pokes, notifications, appended_bytes, shared_adds, own_words, balances };
    /// A piece of a payload or of a range in a region, and where it belongs in the whole.
    struct Segment {
        std::size_t offset;
        std::span<std::byte> memory;
    };
    /// Stands for a batch of tagged messages: both ends draw them from the seed.
    struct Batch {
        std::uint64_t seed;
        std::uint64_t first_tag;
    };
    struct BatchMessage {
        weft::Tag tag;
        std::size_t size = 0;
        std::uint32_t key = 0;
    };
    enum class Collective : std::uint8_t { broadcast, reduce, allreduce, allgather, alltoall, barrier, kinds };

    // workload.cpp
    void note_error(const std::exception_ptr& error);
    void split_team(Random& common);
    void take_step();
    void post_some_operation();
    void finish(weft::Runtime& runtime, Random& common);
    void check_quiet_job(Random& common);
    bool unless_peer_fails(const std::function<void()>& call);
    void wait_until(const std::function<bool()>& predicate);
    std::size_t some_size(Random& random, std::size_t eager_limit = 0) const;
    std::vector<Segment> scatter(Memory& memory);
    [[nodiscard]] unsigned scopes_shared_with(std::uint32_t peer) const;
    Scope some_scope(std::uint32_t peer) { return static_cast<Scope>(random_.below(scopes_shared_with(peer))); }
    [[nodiscard]] weft::Group& group(Scope scope) const { return scope == team ? *team_ : *worker_; }
    [[nodiscard]] Origin origin() const { return lock_.in_callback() ? handler : program; }

    // messages.cpp
    void listen_for_messages(Scope scope);
    void handle_data(Scope scope, const weft::Delivery& delivery, weft::Bytes payload);
    Header write_payload(std::span<std::byte> payload, const Stream& stream, std::uint32_t to, bool is_sure,
                         bool has_immediate = false) const;
    void read_payload(weft::Bytes payload, Stream& stream, std::uint32_t from, std::optional<std::uint32_t> immediate);
    void send_burst(std::uint32_t to);
    void send(std::uint32_t to);
    void send_echo(std::uint32_t to);
    void send_poke(std::uint32_t to);
    void send_end_of_active(std::uint32_t to);
    void call(std::uint32_t to);
    template <std::size_t Words>
    void answer_calls(Scope scope, weft::HandlerId id);
    template <std::size_t Words>
    void call_for(std::uint32_t to, weft::HandlerId id);
    void check_oldest_lease();

    // tagged.cpp
    void listen_for_tagged();
    void listen_for_batches(Scope scope);
    void receive_from(std::uint32_t source);
    void send_tagged(std::uint32_t to);
    void send_end_of_tagged(std::uint32_t to);
    [[nodiscard]] std::vector<BatchMessage> messages_of(const Batch& batch) const;
    void send_batch(std::uint32_t to);
    void receive_batch(Scope scope, weft::Peer source, const Batch& batch);
    void receive_one(Scope scope, weft::Peer source, const weft::Match& match, const BatchMessage& expected);

    // one_sided.cpp
    Regions expose_memory();
    void listen_for_notifications(Scope scope);
    void get(std::uint32_t from);
    void get_from_closed(const weft::Descriptor& closed);
    void put(std::uint32_t to);
    bool append(std::uint32_t to);
    bool post_put(Operation& operation, std::uint32_t to, std::size_t offset, bool ends_remotely,
                  const std::optional<weft::Notification>& notify = {});
    void atomic(std::uint32_t to);
    [[nodiscard]] std::size_t size_of_append(std::size_t offset) const;
    [[nodiscard]] bool has_append(std::uint32_t user, std::size_t offset) const;
    void check_exposed_memory();

    // collectives.cpp
    void post_collectives(Random& common, bool is_series);
    void post_collective(weft::Group& members, Operation& operation, Collective kind, std::size_t size,
                         std::uint32_t root, std::uint64_t key);
    void post_reduction(weft::Group& members, Operation& operation, std::size_t size, std::optional<std::uint32_t> root,
                        std::uint64_t key);
    void post_alltoall(weft::Group& members, Operation& operation, std::size_t size, std::uint64_t key);

    Plan plan_;
    Hooks hooks_;
    Verdict verdict_;
    ModelLock lock_;
    Random random_{0};
    weft::Worker* worker_ = nullptr;
    std::uint32_t rank_ = 0;
    std::size_t eager_limit_ = 0;
    std::vector<PeerModel> peers_;
    std::array<std::uint64_t, balances> balance_ = {};
    std::optional<Operations> operations_;
    std::deque<std::pair<weft::Lease, Memory>> leases_;  // each with a copy of its payload
    std::uint64_t batches_ = 0;
    Memory exposed_;
    weft::Region* region_ = nullptr;  // only during `run`
    std::unique_ptr<weft::Group> team_;
    std::uint32_t first_in_team_ = 0;  // it has this rank and all above
    bool team_may_give_up_ = false;
    bool handlers_may_post_ = false;
    bool is_closing_ = false;
};

/// The ids of the workload's handlers.
enum Id : weft::HandlerId {
    data_id,
    echo_id,
    poke_id,
    end_id,
    small_call_id,
    medium_call_id,
    large_call_id,
    batch_id,
    regions_id,
    notification_id,
};

}  // namespace torture
