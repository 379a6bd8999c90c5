#include "engine/core/backlog.hpp"

#include "base/quantity.hpp"
#include "base/text.hpp"

namespace weft::detail {

Status Backlog::check_copy(const PeerState& peer, Origin origin, std::size_t size, std::size_t bytes) const {
    const std::size_t limit = limit_for(peer, origin);
    if (bytes + BlockStore::footprint <= limit) return {};
    return failure(Code::backlog_full, "a payload of ", size,
                   " bytes with no completion must be copied, and the backlog has at most ", format_size(limit),
                   " for that. Give the operation a completion, or raise WEFT_BACKLOG.");
}

}  // namespace weft::detail
