#pragma once

#include "base/text.hpp"
#include "transport/transport.hpp"

#include <weft/completion.hpp>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <utility>

namespace weft::detail {

/// The `kind` of an `OperationId`.
enum class OperationKind : std::uint8_t {
    none,
    large_send,
    call,
    tag_send,
    tag_receive,
    timed_send,
    errand,
    collective,
    dial,  // which the engine does not run
};

inline constexpr Time never = Time::max();

/// How an operation ends that has been given up, for the reason `timed_out` or `cancelled`.
template <class... Pieces>
Status given_up(Code why, const Pieces&... operation) {
    return failure(why, operation..., why == Code::timed_out ? " timed out" : " was cancelled");
}

/// The operations that must end by some time.
class Deadlines {
    using Key = std::pair<Time, std::uint64_t>;
    struct Erase {
        void operator()(Deadlines* deadlines) const noexcept { deadlines->timers_.erase(key); }
        Key key;
    };

public:
    /// Null for an operation with no deadline. One that has one must not show its memory to a provider.
    using Timer = std::unique_ptr<Deadlines, Erase>;

    /// While it lives, the operations that are accepted have this deadline.
    class Scope {
    public:
        Scope(Deadlines& deadlines, Time deadline) noexcept : deadlines_(deadlines) { deadlines.posting_ = deadline; }
        ~Scope() { deadlines_.posting_ = never; }
        Scope(const Scope&) = delete;
        Scope& operator=(const Scope&) = delete;

    private:
        Deadlines& deadlines_;
    };

    /// Whether the operation that is being posted has one.
    [[nodiscard]] bool apply() const noexcept { return posting_ != never; }

    [[nodiscard]] Timer start(const OperationId& operation) {
        if (!apply()) return {};
        return {this, Erase{timers_.emplace(Key{posting_, ++serial_}, operation).first->first}};
    }

    [[nodiscard]] std::uint64_t started() const noexcept { return serial_; }
    [[nodiscard]] Time next() const noexcept { return timers_.empty() ? never : timers_.begin()->first.first; }

    std::optional<OperationId> take_due(Time now) {
        if (next() > now) return std::nullopt;
        return timers_.extract(timers_.begin()).mapped();
    }

private:
    Time posting_ = never;
    std::uint64_t serial_ = 0;
    std::map<Key, OperationId> timers_;
};

}  // namespace weft::detail
