#pragma once

#include <weft/completion.hpp>
#include <weft/detail/condition.hpp>
#include <weft/detail/cursor.hpp>
#include <weft/detail/export.hpp>
#include <weft/detail/payload.hpp>
#include <weft/message.hpp>
#include <weft/peer.hpp>
#include <weft/statistics.hpp>
#include <weft/status.hpp>

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

namespace weft {

class Worker;

namespace detail {
class WorkerCore;
WEFT_API bool wait_until(std::span<Worker* const> workers, Condition condition, std::chrono::nanoseconds timeout);
}  // namespace detail

using Timeout = std::chrono::nanoseconds;
inline constexpr Timeout forever = Timeout::max();

struct SendOptions {
    /// Given to the handler as `Delivery::immediate()`.
    std::optional<std::uint32_t> immediate = {};
    /// With a completion, a payload over the eager limit is read in place, and must stay unchanged until the send has
    /// ended. Without one, the payload is the caller's again when the call returns.
    Completion completion = {};
};

struct ThreadOptions {
    /// Run handlers and callbacks on the progress thread, and only there. They may use no other worker.
    bool run_handlers = false;
    /// Pin the thread to this CPU, as the operating system numbers them.
    std::optional<unsigned> cpu = {};
};

/// An endpoint with its own buffers and handlers. One thread at a time may use it, besides its own progress thread.
///
/// Handlers and callbacks run one at a time, inside the calls that make progress. They may send, but a call that
/// waits or makes progress throws there. Their exceptions, and errors in what arrives, go to the `on_error` callback;
/// without one, the next progress or wait throws them, one each. No other message is lost either way.
class WEFT_API Worker {
public:
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;

    [[nodiscard]] Peer self() const noexcept;

    /// Payloads up to this size are copied into frames. Larger ones are fetched by the receiver.
    [[nodiscard]] std::size_t eager_limit(Peer peer) const;

    // Receiving ------------------------------------------------------------------------------------------------------

    /// Registers `function(Delivery or Peer, payload)`; for `Message<void>` there is no second argument. The payload is
    /// valid until the function returns. Nothing is handled before the first progress, wait or `start()`, and from then
    /// on a message with no handler is an error. Throws if the id is taken.
    template <class T, class Function>
    void on(Message<T> message, Function function, HandlerOptions options = {}) {
        add_handler(message.id, detail::Payload<T>::shape,
                    std::make_unique<detail::TypedHandler<T, Function>>(std::move(function)), std::move(options));
    }

    /// Removes a handler and frees its id. Not from a handler or callback.
    template <class T>
    void off(Message<T> message) {
        remove_handler(message.id);
    }

    /// Takes the errors that belong to no call. It runs where handlers run, under their rules.
    void on_error(std::function<void(std::exception_ptr)> callback);

    // Sending --------------------------------------------------------------------------------------------------------
    //
    // `send` makes progress until the message is accepted, so handlers may run in it. They may change a small payload,
    // which is taken as it was at the call, but not a large one. A large payload with no completion is waited for; in
    // a handler, where nothing waits, it is copied to the backlog. `send` throws only for its own message, and then
    // that message is not delivered.
    //
    // `try_send` never blocks and runs no handler. It answers done, pending, retry or a failure. It copies a large
    // payload that has no completion.

    template <class T>
    void send(Peer peer, Message<T> message, const std::type_identity_t<T>& payload) {
        if (detail::append(*cursors_, peer, message.id, detail::Payload<T>::bytes(payload))) [[likely]] {
            return;
        }
        send(peer, message, payload, SendOptions{});
    }

    template <class T>
    void send(Peer peer, Message<T> message, const std::type_identity_t<T>& payload, const SendOptions& options) {
        const Bytes bytes = detail::Payload<T>::bytes(payload);
        send(peer, Message<>{message.id}, Parts(&bytes, 1), options);
    }

    void send(Peer peer, Message<void> message, const SendOptions& options = {}) {
        send(peer, Message<>{message.id}, Parts(), options);
    }

    /// Gathers. The list itself is needed only during the call.
    void send(Peer peer, Message<Bytes> message, Parts parts, const SendOptions& options = {});

    template <class T>
    Status try_send(Peer peer, Message<T> message, const std::type_identity_t<T>& payload) {
        if (detail::append(*cursors_, peer, message.id, detail::Payload<T>::bytes(payload))) [[likely]] {
            return {};
        }
        return try_send(peer, message, payload, SendOptions{});
    }

    template <class T>
    Status try_send(Peer peer, Message<T> message, const std::type_identity_t<T>& payload, const SendOptions& options) {
        const Bytes bytes = detail::Payload<T>::bytes(payload);
        return try_send(peer, Message<>{message.id}, Parts(&bytes, 1), options);
    }

    Status try_send(Peer peer, Message<void> message, const SendOptions& options = {}) {
        return try_send(peer, Message<>{message.id}, Parts(), options);
    }

    Status try_send(Peer peer, Message<Bytes> message, Parts parts, const SendOptions& options = {});

    /// Sends the frames that are being packed, as far as credit allows. Does not wait, and runs no handler.
    void push();

    /// Waits until every message sent so far has reached its peer, handled or not. Call it before blocking outside
    /// weft. The peers must be making progress, so where all are about to block, `quiesce()` instead. False if the time
    /// ran out.
    bool flush(Timeout timeout = forever);

    // Progress and waiting -------------------------------------------------------------------------------------------

    /// One turn: takes what has arrived, runs its handlers, and pushes. Returns 0 if nothing happened.
    std::size_t progress();

    /// Makes progress until `predicate()` holds. False if the time ran out. No handler runs while the predicate does,
    /// even on a progress thread, so it may read what handlers write.
    template <std::predicate Predicate>
    bool wait_until(Predicate predicate, Timeout timeout = forever) {
        Worker* const worker = this;
        return detail::wait_until({&worker, 1}, detail::Condition(&predicate), timeout);
    }

    /// How the operation ended, or `pending` after one turn of progress.
    Status test(const Request& request);

    /// How the operation ended, or `pending` if the time ran out. The operation then goes on.
    Status wait(const Request& request, Timeout timeout = forever);

    /// Waits until successes and errors add up to `ended`. False if the time ran out.
    bool wait(const Counter& counter, std::uint64_t ended, Timeout timeout = forever);

    /// Makes a sleeping wait look at its predicate again, and the armed descriptor readable. Any thread may call it.
    void wake() noexcept;

    /// For the caller's `epoll` or `poll`, on any provider. It belongs to the worker.
    [[nodiscard]] int descriptor();

    /// Pushes, and says whether the caller may now sleep until the descriptor is readable. If not, or once it wakes,
    /// it calls `progress()` and arms again. The descriptor may wake with nothing to do.
    [[nodiscard]] bool arm();

    /// Starts a progress thread in place of any that runs, and returns once it serves.
    void start(const ThreadOptions& options = {});

    /// Returns once the progress thread, if there is one, has left.
    void stop();

    // Collectives ----------------------------------------------------------------------------------------------------
    //
    // Every worker of the job makes the same calls in the same order. If one is left by a handler's exception or an
    // error in what arrived, making the same call again resumes it; a resumed `quiesce()` need not cover what was sent
    // in between.

    /// Returns when every worker has entered. It says nothing of messages that are on their way.
    void barrier();

    /// Returns when every message of the job has been handled, with all the messages that they caused. The next
    /// messages of a worker that has already returned may be handled first.
    void quiesce();

    /// The sum of every worker's value, with the same bits on each. Integers wrap around.
    template <class Number>
        requires std::integral<Number> || std::same_as<Number, double> || std::same_as<Number, float>
    [[nodiscard]] Number sum(Number value) {
        if constexpr (std::integral<Number>) {
            return static_cast<Number>(sum_integers(static_cast<std::uint64_t>(value)));
        } else {
            return static_cast<Number>(sum_reals(static_cast<double>(value)));
        }
    }

    [[nodiscard]] Statistics statistics() const;

private:
    friend class detail::WorkerCore;
    explicit Worker(detail::WorkerCore& core) noexcept : core_(&core) {}
    ~Worker() = default;

    void add_handler(HandlerId id, detail::Shape shape, std::unique_ptr<detail::Handler> handler,
                     HandlerOptions options);
    void remove_handler(HandlerId id);
    std::uint64_t sum_integers(std::uint64_t value);
    double sum_reals(double value);

    detail::CursorTable* cursors_ = nullptr;
    detail::WorkerCore* core_;
};

/// Makes progress on several workers until `predicate()` holds, and sleeps on all of them at once. False if the time
/// ran out. Handlers on progress threads may run while the predicate does.
template <std::predicate Predicate>
bool wait_until(std::span<Worker* const> workers, Predicate predicate, Timeout timeout = forever) {
    return detail::wait_until(workers, detail::Condition(&predicate), timeout);
}

}  // namespace weft
