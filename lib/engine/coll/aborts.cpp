#include "engine/coll/aborts.hpp"

namespace weft::detail {

void Aborts::break_from(std::uint64_t call, const Status& status) {
    if (call >= broken_from_) return;
    broken_from_ = call;
    broken_ = status;
}

// A member that waits for this one, and is at none of these distances, hears it from the others or in answer to its
// probe.
void Aborts::spread(wire::coll::Abort abort, const Status& status) {
    if (abort.call >= broken_from_) return;
    if (abort.and_later != 0) {
        break_from(abort.call, status);
    } else if (!single_.try_emplace(abort.call, status).second) {
        return;
    }
    for (std::uint32_t distance = 1; distance < members_.size; distance *= 2) {
        for (const std::uint32_t step : {distance, members_.size - distance}) {
            send(peers_.at(members_.member((members_.own + step) % members_.size)), abort, status);
        }
    }
}

void Aborts::tell(PeerState& peer, std::uint64_t call) {
    const bool and_later = call >= broken_from_;
    send(peer, {.call = and_later ? broken_from_ : call, .and_later = and_later ? 1U : 0U},
         and_later ? broken_ : *find(call));
}

void Aborts::send(PeerState& peer, wire::coll::Abort abort, const Status& status) {
    constexpr std::size_t longest_reason = 320;  // fits the smallest frame
    abort.group = members_.id_at(peer.index);
    abort.is_mismatch = status.code() == Code::invalid_argument ? 1 : 0;
    control_.post(peer, wire::coll::abort, abort, wire::ControlFlags::counted,
                  std::as_bytes(std::span(status.message().substr(0, longest_reason))));
}

}  // namespace weft::detail
