#pragma once

#include <weft/completion.hpp>
#include <weft/detail/export.hpp>
#include <weft/detail/payload.hpp>
#include <weft/message.hpp>

#include <cstddef>
#include <span>
#include <type_traits>
#include <utility>
#include <variant>

namespace weft {

/// A remote procedure call: an active message with a reply. The argument is any payload that a `Message` can have, and
/// the result is a trivially copyable type or `void`. Calls and messages share one space of handler ids.
template <class Argument, class Result>
struct Call {
    HandlerId id;
};

template <class Result>
struct CallOptions {
    /// Gets the result, unless it is null, and must stay valid until the call ends.
    Result* result = nullptr;
    /// Ends when the reply has come. An argument over the eager limit must stay unchanged until then.
    Completion completion = {};
    Timeout timeout = forever;
};

namespace detail {

/// `{}` stands for no argument.
template <class Argument>
using CallArgument = std::conditional_t<std::is_void_v<Argument>, std::monostate, Argument>;

template <class Argument>
Bytes argument_bytes(const CallArgument<Argument>& argument) noexcept {
    if constexpr (std::is_void_v<Argument>) {
        return {};
    } else {
        return Payload<Argument>::bytes(argument);
    }
}

template <class Result>
constexpr std::size_t result_size() noexcept {
    static_assert(!Payload<Result>::shape.array, "a result has a fixed size, so that a call can reserve room for it");
    return Payload<Result>::shape.element;
}

/// A call with its types erased.
struct CallBytes {
    HandlerId id = 0;
    Bytes argument;
    void* result = nullptr;
    std::size_t result_size = 0;
    Timeout timeout = forever;
};

WEFT_API void reply(const Batch& batch, Bytes result);

template <class Argument, class Result, class Function>
class CallHandler final : public Handler {
    static_assert(!Narrows<Function, Argument>,
                  "the handler's parameter cannot hold every value of the argument's type");

public:
    explicit CallHandler(Function function) : function_(std::move(function)) {}

    void handle(Batch& batch) override {
        auto answer = [&](const auto&... arguments) {
            if constexpr (std::is_void_v<Result>) {
                function_(arguments...);
                reply(batch, {});
            } else {
                const Result result = function_(arguments...);
                reply(batch, Payload<Result>::bytes(result));
            }
        };
        Payload<Argument>::call(answer, Delivery(batch, batch.payloads), Bytes(batch.payloads, batch.size));
    }

private:
    Function function_;
};

}  // namespace detail
}  // namespace weft
