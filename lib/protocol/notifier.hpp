#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "protocol/context.hpp"

#include <weft/completion.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <variant>

namespace weft::detail {

class Notifier;

/// Callbacks of operations that have ended, until a turn may run the program's code.
class Callbacks {
public:
    /// Taken from the backlog's budget for each callback that waits here.
    static constexpr std::size_t footprint = 128;

    explicit Callbacks(Context& context);

    void push(Callback callback, Status status);

    /// Ends an operation once the callbacks that wait now have run.
    void end_in_turn(Notifier notifier, Status status);

    /// Runs those that wait now. The ones that they cause wait for the next turn.
    std::size_t run();

    [[nodiscard]] bool empty() const noexcept { return due_.empty(); }

private:
    struct Entry {
        Entry(Callback function, Status outcome) : callback(std::move(function)), status(std::move(outcome)) {}
        Callback callback;
        Status status;
        std::uint64_t id = 0;
        Entry* next = nullptr;
    };

    Context& context_;
    Pool<Entry> entries_;
    List<Entry> due_;
};

/// An operation's hold on its `Completion`. It stays valid whatever the program does with its request or counter.
class Notifier {
public:
    [[nodiscard]] static bool wanted(const Completion& completion) noexcept { return completion.target_.index() != 0; }

    /// What it will take from the backlog's budget once its operation has ended.
    [[nodiscard]] static std::size_t footprint(const Completion& completion) noexcept {
        return std::holds_alternative<Callback>(completion.target_) ? Callbacks::footprint : 0;
    }

    /// Done if an operation may be posted with this completion.
    static Status check(const Completion& completion);

    /// The failure of an operation that needs a completion and has none.
    static Status missing(std::string_view operation) {
        return failure(Code::invalid_argument, operation,
                       " needs a completion here, since the call cannot wait for it");
    }

    /// Null unless it is a request.
    [[nodiscard]] static const Request* request_of(const Completion& completion) noexcept {
        Request* const* const request = std::get_if<Request*>(&completion.target_);
        return request != nullptr ? *request : nullptr;
    }

    /// For an operation that ended well in the call that posted it. Allocates nothing.
    static void end_at_once(const Completion& completion, Callbacks& callbacks);

    Notifier() noexcept = default;

    /// For an operation that has been accepted and is pending.
    explicit Notifier(const Completion& completion);

    [[nodiscard]] bool wanted() const noexcept { return target_.index() != 0; }

    /// Lets a request be cancelled.
    void name(const OperationId& operation) noexcept {
        if (auto* const request = std::get_if<std::shared_ptr<RequestState>>(&target_))
            (*request)->operation = operation;
    }
    /// For a request that is pending.
    [[nodiscard]] static OperationId operation_of(const Request& request) noexcept { return request.state_->operation; }

    /// False if nobody was to be told.
    bool end(const Status& status, Callbacks& callbacks);

private:
    std::variant<std::monostate, std::shared_ptr<RequestState>, std::shared_ptr<CounterState>, Callback> target_;
};

}  // namespace weft::detail
