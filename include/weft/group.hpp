#pragma once

#include <weft/call.hpp>
#include <weft/collective.hpp>
#include <weft/completion.hpp>
#include <weft/detail/cursor.hpp>
#include <weft/detail/export.hpp>
#include <weft/detail/payload.hpp>
#include <weft/message.hpp>
#include <weft/peer.hpp>
#include <weft/status.hpp>
#include <weft/tagged.hpp>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace weft {

class Worker;

namespace detail {
class WorkerCore;
struct RankMap;
}  // namespace detail

/// Workers that share handler ids, tags and collectives, like an MPI communicator. A `Worker` is the group of the whole
/// job, and `split` makes others. Messages name members by their `Peer`; a member's index orders the buffers of
/// collectives. Using or destroying a group counts as using its worker, so the worker's rules for threads apply. After
/// the runtime is gone a group may only be destroyed.
class WEFT_API Group {
public:
    Group(const Group&) = delete;
    Group& operator=(const Group&) = delete;

    /// It is not collective. It removes the handlers and cancels the posted receives; posted collectives go on.
    /// Messages that were never received, or that arrive later, are reported as `Worker::on_error` describes.
    ~Group();

    [[nodiscard]] Worker& worker() const noexcept;
    [[nodiscard]] std::uint32_t size() const noexcept;
    /// This member's index, from 0 to `size() - 1`.
    [[nodiscard]] std::uint32_t index() const noexcept;
    [[nodiscard]] Peer member(std::uint32_t index) const;
    [[nodiscard]] std::optional<std::uint32_t> index_of(Peer peer) const noexcept;

    /// A collective call that waits. Members that give the same colour get one new group, sorted by `order` and then by
    /// their index here. With no colour the result is null. The new group's messages are not handled before this
    /// worker's next progress, wait or `start()`, so register its handlers first. On a shared worker only the thread
    /// that split counts for that. Several splits in a row may come before that, if no member sends between them.
    /// The timeout acts as `CollectiveOptions::timeout` does: once it has run out, this group's collectives fail.
    [[nodiscard]] std::unique_ptr<Group> split(std::optional<std::uint32_t> colour, std::int64_t order = 0,
                                               Timeout timeout = forever);

    /// A new group of the members with these indices, in this order, like `MPI_Comm_create_group`. Only they make the
    /// call, and it waits for them. They exchange tagged messages of this group under `tag`, which no receive of the
    /// program's may match. Threads of a shared worker may make the call at once, with different tags. Register the
    /// new group's handlers as after `split`.
    [[nodiscard]] std::unique_ptr<Group> subgroup(std::span<const std::uint32_t> indices, Tag tag);

    // Handlers -------------------------------------------------------------------------------------------------------

    /// Registers `function(Delivery or Peer, payload)`; for `Message<void>` there is no second argument. The payload is
    /// valid until the function returns. Nothing is handled before the first progress, wait or `start()`, and from then
    /// on a message with no handler is an error. Throws if the id is taken.
    template <class T, class Function>
    void on(Message<T> message, Function function, HandlerOptions options = {}) {
        add_handler(message.id, detail::Payload<T>::shape,
                    std::make_unique<detail::TypedHandler<T, Function>>(std::move(function)), std::move(options));
    }

    /// The same for a call. What the function returns is the reply, and if it throws, the caller gets the error. A
    /// function that takes a `Reply<Result>` last answers through that instead.
    template <class Argument, class Result, class Function>
    void on(Call<Argument, Result> call, Function function, HandlerOptions options = {}) {
        detail::Shape shape = detail::Payload<Argument>::shape;
        shape.result = detail::result_size<Result>();
        add_handler(call.id, shape,
                    std::make_unique<detail::CallHandler<Argument, Result, Function>>(std::move(function), *core_),
                    std::move(options));
    }

    /// Removes a handler and frees its id. Not from a handler or callback.
    template <class T>
    void off(Message<T> message) {
        remove_handler(message.id);
    }

    template <class Argument, class Result>
    void off(Call<Argument, Result> call) {
        remove_handler(call.id);
    }

    // Active messages ------------------------------------------------------------------------------------------------
    //
    // `send` makes progress until the message is accepted, so handlers may run in it. They may change a small payload,
    // which is taken as it was at the call, but not one that is large, on a GPU or behind an event. A large payload
    // with no completion is waited for; in a handler, where nothing waits, it is copied to the backlog. `send` throws
    // only for its own message, and then that message is not delivered.
    //
    // `try_send` never blocks and runs no handler. It answers done, pending, retry or a failure. It copies a large
    // payload that has no completion.

    /// Makes progress until the message is accepted, so handlers may run in it. The peer may be this worker.
    template <class T>
    void send(Peer peer, Message<T> message, const std::type_identity_t<T>& payload) {
        if (detail::append(cursors_for<T>(), peer, prefix_ | message.id, detail::Payload<T>::bytes(payload)))
            [[likely]] {
            return;
        }
        // Passing a copy lets the caller keep a small payload in registers.
        const std::conditional_t<
            sizeof(T) <= 2 * sizeof(void*) && !std::is_array_v<T> && std::is_copy_constructible_v<T>, T, const T&>
            kept = payload;
        send_bytes(peer, message.id, detail::Payload<T>::bytes(kept));
    }

    template <class T>
    void send(Peer peer, Message<T> message, const std::type_identity_t<T>& payload, const SendOptions& options) {
        const Bytes bytes = detail::Payload<T>::bytes(payload);
        send(peer, Message<>{message.id}, Parts(&bytes, 1), options);
    }

    void send(Peer peer, Message<void> message) { send_bytes(peer, message.id, {}); }

    void send(Peer peer, Message<void> message, const SendOptions& options) {
        send(peer, Message<>{message.id}, Parts(), options);
    }

    /// A gather send: the parts arrive as one payload. The list itself is needed only during the call.
    void send(Peer peer, Message<Bytes> message, Parts parts, const SendOptions& options = {});

    /// Never blocks. On `retry` nothing was sent: make progress, and call again.
    template <class T>
    Status try_send(Peer peer, Message<T> message, const std::type_identity_t<T>& payload) {
        if (detail::append(cursors_for<T>(), peer, prefix_ | message.id, detail::Payload<T>::bytes(payload)))
            [[likely]] {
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

    /// A probe: an empty message that is never packed, with `id` as its immediate. See `SendOptions::timestamps`.
    void send_probe(Peer peer, Message<void> message, std::uint32_t id, SendTimestamps& timestamps,
                    Completion completion = {}) {
        send(peer, message, {.immediate = id, .completion = std::move(completion), .timestamps = &timestamps});
    }

    // Calls ----------------------------------------------------------------------------------------------------------
    //
    // A call is handled in order with the active messages. Its reply needs no credit and no handler. It fails with
    // `unknown_handler` or `wrong_size` if the two ends disagree, and with `call_failed` if its handler throws.

    /// Waits for the result.
    template <class Argument, class Result>
    detail::ResultOf<Result> call(Peer peer, Call<Argument, Result> which,
                                  const detail::CallArgument<Argument>& argument) {
        if constexpr (detail::Payload<Result>::shape.array) {
            detail::ResultOf<Result> result;
            call(peer, which, argument, {.result = &result});
            return result;
        } else {
            std::array<std::byte, detail::result_size<Result>()> result{};
            call_bytes(
                peer,
                detail::CallBytes{which.id, detail::argument_bytes<Argument>(argument), result.data(), result.size()},
                {});
            if constexpr (!std::is_void_v<Result>) return std::bit_cast<Result>(result);
        }
    }

    template <class Result>
    detail::ResultOf<Result> call(Peer peer, Call<void, Result> which) {
        return call(peer, which, {});
    }

    /// With no completion it waits for the result. With one it waits only until the call is accepted, and a handler may
    /// use it. For a call that has no argument, pass `{}`.
    template <class Argument, class Result>
    void call(Peer peer, Call<Argument, Result> which, const detail::CallArgument<Argument>& argument,
              const CallOptions<std::type_identity_t<Result>>& options) {
        const Bytes bytes = detail::argument_bytes<Argument>(argument);
        call_bytes(peer,
                   detail::CallBytes{which.id, bytes, options.result, detail::result_size<Result>(), options.timeout,
                                     detail::Returned<Result>::resize},
                   options.completion);
    }

    /// Never blocks, and so needs a completion. On `retry` nothing was sent.
    template <class Argument, class Result>
    Status try_call(Peer peer, Call<Argument, Result> which, const detail::CallArgument<Argument>& argument,
                    const CallOptions<std::type_identity_t<Result>>& options) {
        const Bytes bytes = detail::argument_bytes<Argument>(argument);
        return try_call_bytes(peer,
                              detail::CallBytes{which.id, bytes, options.result, detail::result_size<Result>(),
                                                options.timeout, detail::Returned<Result>::resize},
                              options.completion);
    }

    // Tagged messages ------------------------------------------------------------------------------------------------
    //
    // Messages from one worker match in the order sent, each with the earliest posted receive that fits it. A message
    // that arrives before its receive is unexpected, and is stored within the `tag_budget` setting; when that is full
    // its sender waits. A receive whose buffer is too small gets what fits and fails with `truncated`.

    /// A payload of up to 64 KiB is copied, so its send does not wait for a receive; with `WEFT_PROGRESS=manual`, one
    /// that has a completion may. A larger one is read in place, and its send ends only once it has been received or
    /// discarded. It too is copied if it has no completion and the call cannot block, as in a handler or `try_send`.
    /// Handlers may run within the call, and must leave alone a payload of over `eager_limit` bytes.
    void send(Peer peer, Tag tag, Bytes payload, const SendOptions& options = detail::no_options<SendOptions>);
    Status try_send(Peer peer, Tag tag, Bytes payload, const SendOptions& options = {});

    /// A blocking receive, so the options may have no completion and no envelope. If it throws an error that belongs to
    /// no call, it has received no message.
    Envelope receive(const Match& match, std::span<std::byte> buffer,
                     const ReceiveOptions& options = detail::no_options<ReceiveOptions>);
    Envelope receive(const Claim& claim, std::span<std::byte> buffer, const ReceiveOptions& options = {});

    /// A send and a receive at once, like `MPI_Sendrecv`, which waits for both. The payload may overlap the buffer.
    Envelope send_receive(Peer peer, Tag tag, Bytes payload, const Match& match, std::span<std::byte> buffer,
                          Timeout timeout = forever);

    /// A non-blocking receive, which needs a completion. The buffer must stay valid until the receive ends.
    Ticket post_receive(const Match& match, std::span<std::byte> buffer, const ReceiveOptions& options);
    void post_receive(const Claim& claim, std::span<std::byte> buffer, const ReceiveOptions& options);

    /// Cancels a posted receive, which then ends as `cancelled`. Returns false if a message had already matched it.
    bool cancel(Ticket ticket);

    /// Finds the unexpected message that a receive would match, like `MPI_Iprobe`; `claim` also removes it from
    /// matching, like `MPI_Improbe`. Neither makes progress, so a predicate or handler may call them.
    [[nodiscard]] std::optional<Envelope> peek(const Match& match) const;
    [[nodiscard]] std::optional<Claim> claim(const Match& match);

    /// Drops a claimed message. Its send succeeds.
    void discard(const Claim& claim);

    // Collectives ----------------------------------------------------------------------------------------------------
    //
    // Every member makes the same calls in the same order. If they disagree on the kind, size, root or operation, the
    // call fails on each member that has not finished its part. Any number may be posted, and a group runs them in
    // turn. One with a root, or a scan, may end on one member before another has begun it, and no collective says
    // anything of messages that are on their way.
    //
    // With no completion a call waits. With no timeout either, `barrier` and the reductions of one number throw the
    // errors that belong to no call, and making the same call again resumes it. The others leave those errors to the
    // next wait, since they hold buffers.

    void barrier(const CollectiveOptions& options = {});
    void broadcast(Peer root, std::span<std::byte> data, const CollectiveOptions& options = {});

    /// Combines element by element. `result` may be the same memory as `values`, and is written only at the root.
    template <ReducibleRange Range, class T = std::ranges::range_value_t<Range>>
    void reduce(Peer root, Reduction<std::type_identity_t<T>> op, std::span<const std::type_identity_t<T>> values,
                Range&& result, const CollectiveOptions& options = {}) {
        reduce_bytes(Share::at_root, root, op.op_, op.number_, std::as_bytes(values), memory_of(result), options);
    }

    /// The result has the same bits on every member, and in every run with the same group and values.
    template <ReducibleRange Range, class T = std::ranges::range_value_t<Range>>
    void allreduce(Reduction<std::type_identity_t<T>> op, std::span<const std::type_identity_t<T>> values,
                   Range&& result, const CollectiveOptions& options = {}) {
        reduce_bytes(Share::everywhere, {}, op.op_, op.number_, std::as_bytes(values), memory_of(result), options);
    }

    /// `values` has a block of the size of `result` for each member, which gets the reduction of its blocks.
    template <ReducibleRange Range, class T = std::ranges::range_value_t<Range>>
    void reduce_scatter(Reduction<std::type_identity_t<T>> op, std::span<const std::type_identity_t<T>> values,
                        Range&& result, const CollectiveOptions& options = {}) {
        reduce_bytes(Share::scattered, {}, op.op_, op.number_, std::as_bytes(values), memory_of(result), options);
    }

    /// Member i gets the reduction of the values of members 0 to i.
    template <ReducibleRange Range, class T = std::ranges::range_value_t<Range>>
    void scan(Reduction<std::type_identity_t<T>> op, std::span<const std::type_identity_t<T>> values, Range&& result,
              const CollectiveOptions& options = {}) {
        reduce_bytes(Share::prefix, {}, op.op_, op.number_, std::as_bytes(values), memory_of(result), options);
    }

    /// The same without member i's own. Member 0's result is left as it was.
    template <ReducibleRange Range, class T = std::ranges::range_value_t<Range>>
    void exclusive_scan(Reduction<std::type_identity_t<T>> op, std::span<const std::type_identity_t<T>> values,
                        Range&& result, const CollectiveOptions& options = {}) {
        reduce_bytes(Share::exclusive_prefix, {}, op.op_, op.number_, std::as_bytes(values), memory_of(result),
                     options);
    }

    /// A blocking allreduce of one value from each member.
    template <detail::Portable T>
    [[nodiscard]] T allreduce(Reduction<std::type_identity_t<T>> op, T value) {
        reduce_value(op.op_, op.number_, memory_of(value));
        return value;
    }

    template <Reducible T>
    [[nodiscard]] T sum(T value) {
        return allreduce(Reduce::sum, value);
    }

    /// `all` has `size()` times the size of `mine`, which may lie within it.
    void allgather(Bytes mine, std::span<std::byte> all, const CollectiveOptions& options = {});

    /// Waits, and returns each member's value.
    template <detail::Portable T>
    [[nodiscard]] std::vector<T> allgather(const T& mine) {
        static_assert(!std::is_same_v<T, bool>, "a std::vector<bool> has no bytes: gather an integer");
        std::vector<T> all(size(), mine);
        allgather(detail::Payload<T>::bytes(mine), memory_of(all));
        return all;
    }

    /// With different sizes: `from[i]` gets member i's. All members must give the same sizes.
    void allgather(Bytes mine, std::span<const std::span<std::byte>> from, const CollectiveOptions& options = {});

    /// As `allgather`, but only the root gets the data. The others' `all` or `from` is ignored.
    void gather(Peer root, Bytes mine, std::span<std::byte> all, const CollectiveOptions& options = {});
    void gather(Peer root, Bytes mine, std::span<const std::span<std::byte>> from,
                const CollectiveOptions& options = {});

    /// The inverse of `gather`. With lists, a member whose buffer has another size than what comes fails with
    /// `wrong_size`.
    void scatter(Peer root, Bytes all, std::span<std::byte> mine, const CollectiveOptions& options = {});
    void scatter(Peer root, std::span<const Bytes> to, std::span<std::byte> mine,
                 const CollectiveOptions& options = {});

    /// `to[i]` goes to member i, and `from[i]` gets what that member has for this one. A member whose buffer has
    /// another size than what comes fails with `wrong_size`. The lists themselves are needed only during the call. The
    /// buffers of `to` may overlap any others, as in an exchange in place, but those of `from` may not overlap each
    /// other.
    void alltoall(std::span<const Bytes> to, std::span<const std::span<std::byte>> from,
                  const CollectiveOptions& options = {});

    /// Termination detection: a blocking collective. It returns true when every active message, call and one-sided
    /// operation between the members has been handled and every tagged message has arrived, with all that they caused.
    /// Within the call, no handler runs for what a member sends after its own has returned. If it throws an error that
    /// belongs to no call, calling it again as the group's next collective resumes it, and need not cover what was sent
    /// in between.
    bool quiesce() { return quiesce(forever); }
    /// The same, but returns false if the timeout expires first. Calling it again then resumes it in the same way.
    [[nodiscard]] bool quiesce(Timeout timeout);

    // Going on after a failure ---------------------------------------------------------------------------------------
    //
    // These two are blocking collectives of the members that are alive, and give all of those the same answer whoever
    // dies meanwhile. They work on a broken group. They throw if a member is closing or has destroyed the group, or if
    // the others have taken this member for failed.
    //
    // `agree(false)` and `shrink` revoke the group, so that no member goes on waiting for one that has given up. Its
    // collectives then fail for good, and its waiting tagged operations fail until their worker has made the call too.

    /// True if every member is alive and has given true.
    [[nodiscard]] bool agree(bool is_well);

    /// A new group of the survivors, in the same order. Register its handlers as after `split`. The errors that belong
    /// to no call and tell of the lost members are dropped, and so are this group's undelivered messages.
    [[nodiscard]] std::unique_ptr<Group> shrink();

private:
    friend class Worker;
    friend class detail::WorkerCore;
    /// What of a reduction each member gets.
    enum class Share : std::uint8_t { at_root, everywhere, scattered, prefix, exclusive_prefix };

    explicit Group(detail::WorkerCore& core) noexcept : core_(&core) {}

    template <class T>
    [[nodiscard]] detail::CursorTable cursors_for() const noexcept {
        return detail::Payload<T>::shape.array ? span_cursors_ : cursors_;
    }

    void add_handler(HandlerId id, detail::Shape shape, std::unique_ptr<detail::Handler> handler,
                     HandlerOptions options);
    void remove_handler(HandlerId id);
    void send_bytes(Peer peer, HandlerId id, Bytes payload);
    void call_bytes(Peer peer, const detail::CallBytes& call, const Completion& completion);
    Status try_call_bytes(Peer peer, const detail::CallBytes& call, const Completion& completion);
    void reduce_bytes(Share share, Peer root, Reduce op, detail::Number number, Bytes values,
                      std::span<std::byte> result, const CollectiveOptions& options);
    void reduce_value(Reduce op, detail::Number number, std::span<std::byte> value);

    detail::CursorTable cursors_;
    detail::CursorTable span_cursors_;  // always full where a span may be on a GPU
    std::uint32_t prefix_ = 0;          // the group's id, above a handler's
    detail::WorkerCore* core_;
    std::shared_ptr<const detail::RankMap> rank_map_;
};

}  // namespace weft
