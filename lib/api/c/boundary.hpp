#pragma once

#include "base/text.hpp"

#include <weft/weft.h>
#include <weft/message.hpp>
#include <weft/peer.hpp>
#include <weft/status.hpp>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

// How the C API validates its arguments and turns exceptions into statuses.
namespace weft::detail::c {

struct Failure {
    weft_status status;
    const char* cause;  // lives as long as the exception
};

Failure explain(const std::exception_ptr& error) noexcept;

/// Stores the failure for `weft_last_error` on this thread, and returns its status.
[[gnu::cold]] weft_status remember(Failure failure) noexcept;
[[gnu::cold]] weft_status remember_current_exception() noexcept;

inline weft_status code_of(const Status& status) noexcept {
    return static_cast<weft_status>(status.code());
}

inline const char* cause_of(const Status& status) noexcept {
    return status.message().data();  // NOLINT(bugprone-suspicious-stringview-data-usage): a whole string or literal
}

/// Wraps every C call, so that no exception escapes. `body` returns nothing or a `Status`, and may throw anything.
template <class Body>
weft_status guarded(Body body) noexcept {
    try {
        if constexpr (std::is_void_v<decltype(body())>) {
            body();
            return WEFT_DONE;
        } else {
            const Status status = body();
            return status.failed() ? remember({code_of(status), cause_of(status)}) : code_of(status);
        }
    } catch (...) {
        return remember_current_exception();
    }
}

[[noreturn, gnu::cold]] void refuse_null(const char* what);
[[noreturn, gnu::cold]] void refuse_array(bool is_null, std::size_t count, const char* what);

template <class T>
T& need(T* pointer, const char* what) {
    if (pointer == nullptr) refuse_null(what);
    return *pointer;
}

/// Validates a pointer and a count. An impossibly large count is usually a negative number, and would overflow in sums.
template <class T>
std::span<T> array_of(T* data, std::size_t count, const char* what) {
    constexpr std::size_t most = std::numeric_limits<std::ptrdiff_t>::max() / sizeof(T);  // NOLINT(bugprone-sizeof-*)
    if ((data == nullptr && count != 0) || count > most) refuse_array(data == nullptr, count, what);
    return {data, count};
}

inline Bytes bytes_of(const void* data, std::size_t size) {
    return array_of(static_cast<const std::byte*>(data), size, "the data");
}

inline std::span<std::byte> memory_of(void* data, std::size_t size) {
    return array_of(static_cast<std::byte*>(data), size, "the buffer");
}

template <class Narrow, class Wide>
Narrow narrow(Wide value, const char* what) {
    if (!std::in_range<Narrow>(value)) {
        fail(Code::invalid_argument, what, " is ", value, ", which is out of range");
    }
    return static_cast<Narrow>(value);
}

inline HandlerId handler_id(std::uint32_t id) {
    constexpr std::uint32_t last = std::numeric_limits<HandlerId>::max();
    if (id > last) fail(Code::invalid_argument, "handler id ", +id, " is out of range: the last is ", +last);
    return static_cast<HandlerId>(id);
}

inline Timeout timeout_of(std::int64_t nanoseconds) noexcept {
    return nanoseconds == 0 ? forever : Timeout(nanoseconds);
}

inline Peer from_c(weft_peer peer) noexcept {
    return std::bit_cast<Peer>(peer);
}

// The manual promises that a rank's number is also the peer of its first worker.
static_assert(std::bit_cast<weft_peer>(Peer(Rank(7))) == 7);

inline weft_peer to_c(Peer peer) noexcept {
    return std::bit_cast<weft_peer>(peer);
}

static_assert(sizeof(weft_send_timestamps) == sizeof(SendTimestamps));

inline weft_timestamp to_c(const std::optional<Timestamp>& timestamp) noexcept {
    return timestamp ? std::bit_cast<weft_timestamp>(*timestamp) : weft_timestamp{};
}

/// Returns `adapter` as a `std::function`, or an empty function if the C callback is null.
template <class Callback, class Adapter>
auto if_given(Callback callback, Adapter adapter) {
    using Function = decltype(std::function(adapter));
    return callback != nullptr ? Function(adapter) : Function();
}

/// Calls `visit` with a zero of the C++ type that `type` names.
template <class Visit>
decltype(auto) with_type(weft_type type, Visit visit) {
    switch (type) {
        case WEFT_INT8: return visit(std::int8_t{});
        case WEFT_UINT8: return visit(std::uint8_t{});
        case WEFT_INT16: return visit(std::int16_t{});
        case WEFT_UINT16: return visit(std::uint16_t{});
        case WEFT_INT32: return visit(std::int32_t{});
        case WEFT_UINT32: return visit(std::uint32_t{});
        case WEFT_INT64: return visit(std::int64_t{});
        case WEFT_UINT64: return visit(std::uint64_t{});
        case WEFT_FLOAT: return visit(float{});
        case WEFT_DOUBLE: return visit(double{});
        default: fail(Code::invalid_argument, type, " is not a weft_type");
    }
}

// Structs with a struct_size ------------------------------------------------------------------------------------------

/// A binding that cannot read the C headers, such as Fortran's, may declare only the leading fields of such a struct.
/// It has no padding, so that every binding lays it out alike.
template <class T>
concept SizedStruct = std::has_unique_object_representations_v<T> && offsetof(T, struct_size) == 0;

/// Returns the `struct_size` of a caller's struct. Throws unless that is a leading part of `full_size` bytes.
std::size_t checked_size(const void* given, std::size_t full_size);

/// A copy of the caller's options, in which the fields that the caller did not declare are zero.
template <SizedStruct T>
T read_options(const T* given) {
    T known{};
    if (given != nullptr) std::memcpy(&known, given, checked_size(given, sizeof(T)));
    return known;
}

/// A caller's output struct, whose size is checked now and which is filled in later. It may be null.
template <SizedStruct T>
class Output {
public:
    Output() noexcept = default;
    explicit Output(T* given) : given_(given), size_(given != nullptr ? checked_size(given, sizeof(T)) : 0) {}

    explicit operator bool() const noexcept { return given_ != nullptr; }

    /// Writes only the fields that the caller has declared.
    void write(T value) const noexcept {
        if (given_ == nullptr) return;
        value.struct_size = size_;
        std::memcpy(given_, &value, size_);
    }

private:
    void* given_ = nullptr;
    std::size_t size_ = 0;
};

}  // namespace weft::detail::c
