#include <weft/status.hpp>

namespace weft {

std::string_view to_string(Code code) noexcept {
    switch (code) {
        case Code::done: return "done";
        case Code::pending: return "pending";
        case Code::retry: return "retry";
        case Code::timed_out: return "timed_out";
        case Code::cancelled: return "cancelled";
        case Code::invalid_argument: return "invalid_argument";
        case Code::bad_setting: return "bad_setting";
        case Code::no_provider: return "no_provider";
        case Code::launch_failed: return "launch_failed";
        case Code::unknown_handler: return "unknown_handler";
        case Code::wrong_size: return "wrong_size";
        case Code::rejected: return "rejected";
        case Code::truncated: return "truncated";
        case Code::unmatched: return "unmatched";
        case Code::call_failed: return "call_failed";
        case Code::bad_region: return "bad_region";
        case Code::backlog_full: return "backlog_full";
        case Code::wait_in_handler: return "wait_in_handler";
        case Code::closed: return "closed";
        case Code::peer_failed: return "peer_failed";
        case Code::protocol_error: return "protocol_error";
        case Code::transport_error: return "transport_error";
        case Code::refused: return "refused";
    }
    return "unknown";
}

}  // namespace weft
