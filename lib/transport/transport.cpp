#include "transport/transport.hpp"

#include "base/text.hpp"

#include <weft/detail/cursor.hpp>

namespace weft::detail {

Status check_departure(const Departure& frame, std::size_t frame_limit) {
    const std::size_t size = frame.bytes.size();
    if (size > frame_limit) [[unlikely]] {
        return failure(Code::invalid_argument, "a frame of ", size, " bytes is over the limit of ", frame_limit);
    }
    if (size == 0 || size != padded(size)) [[unlikely]] {
        return failure(Code::invalid_argument, "a frame of ", size, " bytes is empty, or not a multiple of 8");
    }
    return {};
}

}  // namespace weft::detail
