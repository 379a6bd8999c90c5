#pragma once

#include <weft/detail/export.hpp>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

namespace weft {

/// The result of a call or an operation. Every code after `retry` is a failure.
enum class Code : std::uint8_t {
    done,              ///< The operation has succeeded, and its buffer may be reused.
    pending,           ///< Accepted, and not ended yet.
    retry,             ///< Not accepted. Make progress and try again.
    timed_out,         ///< A deadline passed.
    cancelled,         ///< The operation was cancelled, or the runtime was shut down first.
    invalid_argument,  ///< The call was wrong, and had no effect.
    bad_setting,       ///< An option or a `WEFT_*` variable has a value that cannot be used.
    no_provider,       ///< No libfabric provider fits, or none could be opened.
    launch_failed,     ///< The ranks could not find each other, or do not agree.
    unknown_handler,   ///< A message arrived for an id that has no handler.
    wrong_size,        ///< A payload's size does not fit the type of its handler.
    rejected,          ///< The receiver would not take a large message.
    truncated,         ///< A tagged message was longer than its receive's buffer.
    unmatched,         ///< Tagged messages were never received.
    call_failed,       ///< The handler of a call threw an exception.
    bad_region,        ///< A descriptor is wrong, or its region is closing or closed.
    backlog_full,      ///< A handler sent more than the backlog holds.
    wait_in_handler,   ///< A handler or callback tried to wait.
    closed,            ///< The runtime is closing or closed.
    peer_failed,       ///< The peer can no longer be reached.
    protocol_error,    ///< A peer sent something malformed.
    transport_error,   ///< The provider or the operating system reported an error.
    refused,           ///< A client and a server disagree on the key, version or provider, or the server is full.
};

/// The enumerator's name.
WEFT_API std::string_view to_string(Code code) noexcept;

/// What weft throws. `what()` gives the cause and, where there is one, the remedy.
class WEFT_API Error : public std::runtime_error {
public:
    Error(Code code, const std::string& message) : std::runtime_error(message), code_(code) {}
    [[nodiscard]] Code code() const noexcept { return code_; }

private:
    Code code_;
};

/// A code, and for a failure its cause in words. Only failures allocate.
class [[nodiscard]] Status {
public:
    Status() noexcept = default;
    Status(Code code) noexcept : code_(code) {}  // NOLINT(google-explicit-constructor): `return Code::retry;`
    Status(Code code, std::string message)
        : code_(code), message_(std::make_shared<const std::string>(std::move(message))) {}

    [[nodiscard]] Code code() const noexcept { return code_; }
    [[nodiscard]] bool done() const noexcept { return code_ == Code::done; }
    [[nodiscard]] bool pending() const noexcept { return code_ == Code::pending; }
    [[nodiscard]] bool retry() const noexcept { return code_ == Code::retry; }
    /// Whether the operation has succeeded or is in progress.
    [[nodiscard]] bool accepted() const noexcept { return done() || pending(); }
    [[nodiscard]] bool failed() const noexcept { return code_ > Code::retry; }

    /// Valid while this status, or a copy of it, lives.
    [[nodiscard]] std::string_view message() const noexcept {
        return message_ ? std::string_view(*message_) : to_string(code_);
    }

    void throw_if_failed() const {
        if (failed()) throw Error(code_, std::string(message()));
    }

private:
    Code code_ = Code::done;
    std::shared_ptr<const std::string> message_;
};

}  // namespace weft
