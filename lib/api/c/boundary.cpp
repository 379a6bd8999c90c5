#include "api/c/boundary.hpp"

#include <new>
#include <utility>

namespace weft::detail::c {
namespace {

constexpr bool is_numbered(Code code, weft_status status) {
    return static_cast<weft_status>(code) == status;
}

static_assert(is_numbered(Code::done, WEFT_DONE));
static_assert(is_numbered(Code::pending, WEFT_PENDING));
static_assert(is_numbered(Code::retry, WEFT_RETRY));
static_assert(is_numbered(Code::timed_out, WEFT_TIMED_OUT));
static_assert(is_numbered(Code::cancelled, WEFT_CANCELLED));
static_assert(is_numbered(Code::invalid_argument, WEFT_INVALID_ARGUMENT));
static_assert(is_numbered(Code::bad_setting, WEFT_BAD_SETTING));
static_assert(is_numbered(Code::no_provider, WEFT_NO_PROVIDER));
static_assert(is_numbered(Code::launch_failed, WEFT_LAUNCH_FAILED));
static_assert(is_numbered(Code::unknown_handler, WEFT_UNKNOWN_HANDLER));
static_assert(is_numbered(Code::wrong_size, WEFT_WRONG_SIZE));
static_assert(is_numbered(Code::rejected, WEFT_REJECTED));
static_assert(is_numbered(Code::truncated, WEFT_TRUNCATED));
static_assert(is_numbered(Code::unmatched, WEFT_UNMATCHED));
static_assert(is_numbered(Code::call_failed, WEFT_CALL_FAILED));
static_assert(is_numbered(Code::bad_region, WEFT_BAD_REGION));
static_assert(is_numbered(Code::backlog_full, WEFT_BACKLOG_FULL));
static_assert(is_numbered(Code::wait_in_handler, WEFT_WAIT_IN_HANDLER));
static_assert(is_numbered(Code::closed, WEFT_CLOSED));
static_assert(is_numbered(Code::peer_failed, WEFT_PEER_FAILED));
static_assert(is_numbered(Code::protocol_error, WEFT_PROTOCOL_ERROR));
static_assert(is_numbered(Code::transport_error, WEFT_TRANSPORT_ERROR));
static_assert(is_numbered(Code::refused, WEFT_REFUSED));
static_assert(WEFT_OUT_OF_MEMORY > std::numeric_limits<std::underlying_type_t<Code>>::max());

// The last error is a pointer. A buffer might not fit the little thread-local space that the loader keeps for dlopen. A
// std::string would already be destroyed when a program calls weft from an atexit function.
thread_local constinit const char* last_cause = "";
thread_local constinit const char* owned_cause = nullptr;

void set_cause(const char* owned, const char* otherwise) noexcept {
    delete[] std::exchange(owned_cause, owned);
    last_cause = owned != nullptr ? owned : otherwise;
}

struct CauseReaper {
    ~CauseReaper() { set_cause(nullptr, ""); }
};

}  // namespace

Failure explain(const std::exception_ptr& error) noexcept {
    try {
        std::rethrow_exception(error);
    } catch (const Error& ours) {
        return {static_cast<weft_status>(ours.code()), ours.what()};
    } catch (const std::bad_alloc&) {
        return {WEFT_OUT_OF_MEMORY, "out of memory"};
    } catch (const std::exception& other) {
        return {WEFT_UNKNOWN_EXCEPTION, other.what()};
    } catch (...) {
        return {WEFT_UNKNOWN_EXCEPTION, "an exception that is not a std::exception"};
    }
}

weft_status remember(Failure failure) noexcept {
    const std::size_t size = std::strlen(failure.cause) + 1;
    char* const copy = new (std::nothrow) char[size];
    if (copy != nullptr) {
        thread_local const CauseReaper reaper;
        std::copy_n(failure.cause, size, copy);
    }
    set_cause(copy, weft_status_name(failure.status));
    return failure.status;
}

weft_status remember_current_exception() noexcept {
    return remember(explain(std::current_exception()));
}

void refuse_null(const char* what) {
    fail(Code::invalid_argument, what, " is null");
}

void refuse_array(bool is_null, std::size_t count, const char* what) {
    fail(Code::invalid_argument, what, is_null ? " is null, and has a length of " : " has an impossible length, ",
         count);
}

std::size_t checked_size(const void* given, std::size_t full_size) {
    std::size_t size = 0;
    std::memcpy(&size, given, sizeof(size));
    if (size == 0 || size > full_size || size % sizeof(size) != 0) {
        fail(Code::invalid_argument, "a struct's struct_size is ", size, ". Set it to the sizeof that struct.");
    }
    return size;
}

}  // namespace weft::detail::c

const char* weft_last_error() {
    return weft::detail::c::last_cause;
}

const char* weft_status_name(weft_status status) {
    if (status == WEFT_OUT_OF_MEMORY) return "out_of_memory";
    if (status == WEFT_UNKNOWN_EXCEPTION) return "unknown_exception";
    if (!std::in_range<std::underlying_type_t<weft::Code>>(status)) return "unknown";
    return weft::detail::c::cause_of(static_cast<weft::Code>(status));
}
