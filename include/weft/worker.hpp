#pragma once

#include <weft/completion.hpp>
#include <weft/connection.hpp>
#include <weft/detail/condition.hpp>
#include <weft/detail/export.hpp>
#include <weft/group.hpp>
#include <weft/one_sided.hpp>
#include <weft/peer.hpp>
#include <weft/region.hpp>
#include <weft/statistics.hpp>
#include <weft/status.hpp>

#include <array>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace weft {

namespace detail {
WEFT_API bool wait_until(std::span<Worker* const> workers, Condition condition, Timeout timeout);
}  // namespace detail

struct ThreadOptions {
    /// Run handlers and callbacks on the progress thread, and only there. They may use no other worker.
    bool run_handlers = false;
    /// Pin the thread to this CPU, as the operating system numbers them.
    std::optional<unsigned> cpu = {};
};

struct FlushOptions {
    /// Ends when everything that was accepted before the call has reached its peer, or with the loss of some of it.
    Completion completion = {};
    Timeout timeout = forever;
};

/// An endpoint with its own buffers, like a UCX worker, and the `Group` of all the job's workers. One thread at a time
/// may use it, besides weft's own threads. With `Options::shared_workers` any number may, except that `start` and
/// `stop` need the worker to themselves, and one thread at a time may arm it, split, or call a group's collectives.
///
/// Handlers and callbacks run one at a time, inside the calls that make progress. They may send, but a call that
/// waits or makes progress throws there. Their exceptions, and errors in what arrives, go to the `on_error` callback;
/// without one, the next progress or wait throws them, one each. No other message is lost either way.
class WEFT_API Worker : public Group {
public:
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;

    [[nodiscard]] Peer self() const noexcept;

    /// A number that exactly the workers of this host share, so that `split(host())` is a split by host.
    [[nodiscard]] std::uint32_t host() const noexcept;

    /// Payloads up to this size are sent eagerly, copied into frames. Larger ones use a rendezvous.
    [[nodiscard]] std::size_t eager_limit(Peer peer) const;

    /// What carries the traffic to a peer: "local" for shared memory, or else `ProviderInfo::provider`.
    [[nodiscard]] std::string provider_to(Peer peer) const;

    /// `done`, unless the peer has failed or left, or does not exist. Makes no progress. From then on the worker
    /// monitors that peer, as it does each peer that it has sent to.
    Status status(Peer peer) const;

    /// Sets the callback for errors that belong to no call. It runs where handlers run, under their rules. Without one,
    /// the next calls that make progress or wait throw those errors, one each.
    void on_error(std::function<void(std::exception_ptr)> callback);

    // Clients and servers --------------------------------------------------------------------------------------------
    //
    // A connection joins this worker to one outside its job. Its `Peer` means something only to this worker, is never
    // used again, and takes every point-to-point operation. It belongs to no group, and has no part in collectives or
    // `quiesce`. Once it is leaving, operations fail with `peer_failed`, except those of its own messages' handlers
    // and, at the end that asked, of any handler or callback.

    /// Connects to a runtime that listens, and checks that the fabric reaches it. It fails with `refused` or
    /// `timed_out`. With no completion it waits; with one, the peer can be used once the completion reports success.
    /// Looking up a host name blocks either way.
    Peer connect(std::string_view address, const ConnectOptions& options = {});

    /// Ends a connection in order: all that either end had accepted is delivered and handled first, with the replies of
    /// handlers. With no completion it waits. A peer that has left is no error.
    void disconnect(Peer peer, const DisconnectOptions& options = {});

    /// Runs at both ends of each new connection, before any of its messages is handled or matched.
    void on_join(std::function<void(const Join&)> callback);

    /// Runs once for each peer that joined, after the handlers of its messages. The status is `done` if it left in
    /// order, and says why not otherwise. Without this callback such a failure is an error of the worker.
    void on_leave(std::function<void(Peer peer, const Status& status)> callback);

    // One-sided operations -------------------------------------------------------------------------------------------
    //
    // They run no code of the target's. Without a `fence` they are not ordered against messages or each other, except
    // that atomics from one worker to one region are applied in the order posted. Offsets are in bytes. One that is out
    // of bounds, misaligned or beyond the rights fails in the call, with `invalid_argument`.
    //
    // The owner checks a descriptor at its first use. If it is wrong or the region has closed, the operation ends with
    // `bad_region`. That goes to `on_error` if the operation has no completion and the call does not wait for it. Lists
    // of segments are needed only during the call.

    /// Registers any memory, which must stay valid until the region is closed. If the provider cannot register it, its
    /// data travels in frames instead of by RMA. A region of a GPU's memory takes no atomics.
    [[nodiscard]] Region register_memory(std::span<std::byte> memory, const RegionOptions& options = {});

    /// Allocates zeroed memory as a region, like `MPI_Win_allocate`. The ranks of a host map it at their first use, so
    /// that a put or get is one copy and an atomic one instruction. The memory is page-aligned, and valid until the
    /// `Region` is destroyed.
    [[nodiscard]] Region allocate_memory(std::size_t size, const RegionOptions& options = {});
    /// The first byte of a region from `allocate_memory`, for loads and stores. Null if its owner shares no memory with
    /// this worker. It waits as a get does, and needs the right to read. Stores need the right to write. The pointer
    /// stays safe to use while it is held, but means nothing once the owner has closed the region.
    [[nodiscard]] std::shared_ptr<std::byte> map(const Descriptor& region);

    /// The descriptor whose `key()` that is, for a region of this peer's.
    [[nodiscard]] Descriptor descriptor_of(Peer owner, const RemoteKey& key) const;

    /// With either completion the source must stay unchanged until that ends. With neither it may be reused when the
    /// call returns: `put` waits for that, while `try_put` or a handler's `put` copies it to the backlog, and fails
    /// with `backlog_full` if it could never fit.
    void put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options = {});
    Status try_put(const Descriptor& target, std::span<const PutSegment> segments, const PutOptions& options = {});

    void put(const Descriptor& target, std::size_t offset, Bytes bytes,
             const PutOptions& options = detail::no_options<PutOptions>) {
        put(target, std::array{PutSegment{offset, bytes}}, options);
    }
    Status try_put(const Descriptor& target, std::size_t offset, Bytes bytes, const PutOptions& options = {}) {
        return try_put(target, std::array{PutSegment{offset, bytes}}, options);
    }

    /// With no completion `get` waits for the data; `try_get` needs one. The destination must stay valid until the get
    /// ends.
    void get(const Descriptor& source, std::span<const GetSegment> segments, const GetOptions& options = {});
    Status try_get(const Descriptor& source, std::span<const GetSegment> segments, const GetOptions& options);

    void get(const Descriptor& source, std::size_t offset, std::span<std::byte> into,
             const GetOptions& options = detail::no_options<GetOptions>) {
        get(source, std::array{GetSegment{offset, into}}, options);
    }
    Status try_get(const Descriptor& source, std::size_t offset, std::span<std::byte> into, const GetOptions& options) {
        return try_get(source, std::array{GetSegment{offset, into}}, options);
    }

    /// Atomic against all others, and against the target's own `std::atomic_ref`. With no options it is packed like a
    /// small message, and `flush` or `quiesce` says when it has been applied.
    template <AtomicValue T>
    void atomic(const Descriptor& target, std::size_t offset, const Atomic<T>& change) {
        if (!append_atomic(target, offset, detail::AtomicWord::from(change))) atomic(target, offset, change, {});
    }

    /// If it fetches and has no completion, it waits. `try_atomic` then needs one.
    template <AtomicValue T>
    void atomic(const Descriptor& target, std::size_t offset, const Atomic<T>& change,
                const AtomicOptions<std::type_identity_t<T>>& options) {
        atomic_word(target, offset, detail::AtomicWord::from(change), options.previous, options.completion,
                    options.timeout);
    }

    template <AtomicValue T>
    Status try_atomic(const Descriptor& target, std::size_t offset, const Atomic<T>& change,
                      const AtomicOptions<std::type_identity_t<T>>& options = {}) {
        return try_atomic_word(target, offset, detail::AtomicWord::from(change), options.previous, options.completion,
                               options.timeout);
    }

    /// Waits, and returns the value from before the change.
    template <AtomicValue T>
    [[nodiscard]] T fetch_atomic(const Descriptor& target, std::size_t offset, const Atomic<T>& change) {
        T previous{};
        atomic(target, offset, change, {.previous = &previous});
        return previous;
    }

    /// Orders what this worker does to each peer: no later message, call, put or atomic is seen there before the puts
    /// and atomics that were posted so far. Replies and collectives are not held back. It does not wait, and a handler
    /// may call it.
    void fence();

    // Pushing --------------------------------------------------------------------------------------------------------

    /// Sends the frames that are being packed, as far as credit allows. Does not wait, and runs no handler.
    void push();

    /// Waits until every message sent so far has reached its peer, handled or not, and every one-sided operation has
    /// taken effect. It does not wait for a tagged payload that stays here until it is received: one over the eager
    /// limit may, as may one over half of this worker's share of the receiver's `tag_budget`. Always returns true.
    bool flush() { return flush(forever); }
    /// The same, but returns false if the timeout expires first.
    [[nodiscard]] bool flush(Timeout timeout);
    /// The same as an operation. With a completion it returns at once, and a handler may use it.
    void flush(const FlushOptions& options);

    // Progress and waiting -------------------------------------------------------------------------------------------

    /// One turn of progress: receives what has arrived, runs its handlers, and sends the open frames. Returns 0 if
    /// nothing happened.
    std::size_t progress();

    /// Makes progress until `predicate()` holds, and returns true. No handler runs while the predicate does, even on a
    /// progress thread, so the predicate may read what handlers write.
    template <std::predicate Predicate>
    bool wait_until(Predicate predicate) {
        return wait_until(std::move(predicate), forever);
    }
    /// The same, but returns false if the timeout expires first.
    template <std::predicate Predicate>
    [[nodiscard]] bool wait_until(Predicate predicate, Timeout timeout) {
        Worker* const worker = this;
        return detail::wait_until({&worker, 1}, detail::Condition(&predicate), timeout);
    }

    /// Makes one turn of progress, and returns the operation's status, which may be `pending`.
    Status test(const Request& request);

    /// Waits for the operation and returns its status. If the timeout expires that is `pending`, and the operation goes
    /// on.
    Status wait(const Request& request, Timeout timeout = forever);

    /// Waits for all of the operations. Returns the first failure in the list, or `pending` if the timeout expires.
    Status wait_all(std::span<const Request> requests, Timeout timeout = forever);

    /// Waits for any one, sets its pointer to null, and returns its index. Null pointers are passed over. The result is
    /// empty if all are null, or the timeout expires. Of several that have ended, each has a chance to be chosen.
    [[nodiscard]] std::optional<std::size_t> wait_any(std::span<Request*> requests, Timeout timeout = forever);

    /// Waits until the counter's successes and errors add up to `ended`. It then throws the first failure, or
    /// returns true if there was none.
    bool wait(const Counter& counter, std::uint64_t ended) { return wait(counter, ended, forever); }
    /// The same, but returns false if the timeout expires first.
    [[nodiscard]] bool wait(const Counter& counter, std::uint64_t ended, Timeout timeout);

    /// Asks an operation of this worker to end now, as `cancelled`, with the effects of a timeout. Returns false if it
    /// has ended already, or a provider holds its buffer, or it is a matched receive, a disconnect or a region's close;
    /// it then still ends exactly once. Makes no progress.
    bool cancel(const Request& request);
    using Group::cancel;

    /// What this worker is waiting for and why, a line each. Empty if it has nothing unfinished with any peer. The
    /// words may change.
    [[nodiscard]] std::string explain() const;

    /// Makes a sleeping wait look at its predicate again, and the armed descriptor readable. Any thread may call it.
    void wake() noexcept;

    /// A file descriptor for the caller's `epoll` or `poll`, on any provider. The worker owns it. See `arm`.
    [[nodiscard]] int descriptor();

    /// Pushes, and says whether the caller may now sleep until the descriptor is readable. If not, or once it wakes,
    /// it calls `progress()` and arms again. The descriptor may wake with nothing to do.
    [[nodiscard]] bool arm();

    /// Starts a progress thread in place of any that runs, and returns once the new thread is running.
    void start(const ThreadOptions& options = {});

    /// Stops the progress thread, if there is one, and returns once it has exited.
    void stop();

    [[nodiscard]] Statistics statistics() const;

private:
    friend class detail::WorkerCore;
    explicit Worker(detail::WorkerCore& core) noexcept : Group(core) {}
    ~Worker() = default;

    bool append_atomic(const Descriptor& target, std::size_t offset, const detail::AtomicWord& change) noexcept;
    void atomic_word(const Descriptor& target, std::size_t offset, const detail::AtomicWord& change, void* previous,
                     const Completion& completion, Timeout timeout);
    Status try_atomic_word(const Descriptor& target, std::size_t offset, const detail::AtomicWord& change,
                           void* previous, const Completion& completion, Timeout timeout);
};

/// Makes progress on several workers until `predicate()` holds, sleeping on all of them at once, and returns true. The
/// calling thread must be allowed to use each of them. Handlers on progress threads may run while the predicate does.
template <std::predicate Predicate>
bool wait_until(std::span<Worker* const> workers, Predicate predicate) {
    return detail::wait_until(workers, detail::Condition(&predicate), forever);
}

/// The same, but returns false if the timeout expires first.
template <std::predicate Predicate>
[[nodiscard]] bool wait_until(std::span<Worker* const> workers, Predicate predicate, Timeout timeout) {
    return detail::wait_until(workers, detail::Condition(&predicate), timeout);
}

}  // namespace weft
