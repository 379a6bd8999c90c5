#pragma once

#include "engine/channel/channel.hpp"
#include "engine/core/ops.hpp"

#include <cstddef>
#include <cstdint>

namespace weft::detail {

/// Runs flushes, in rounds. A round first waits for the operations of `Scope::flush` that existed when it began, and
/// then for every peer to acknowledge the frames accepted by then. A flush that is posted during a round joins the next
/// one, so that a stream of flushes cannot keep an early one from ending.
class Flushes {
public:
    Flushes(Ops& ops, Channel& channel) noexcept : ops_(ops), channel_(channel) {}

    Status post(const Post& call);
    [[nodiscard]] bool is_flushed() noexcept {
        return !ops_.has_any_to_flush() && !channel_.has_loss() && channel_.outbox.is_acknowledged();
    }

private:
    class Flush;

    Status advance(std::uint64_t round);

    Ops& ops_;
    Channel& channel_;
    std::uint64_t round_ = 0;
    bool has_requested_acks_ = false;
    std::size_t in_round_ = 0;  // flushes
    std::size_t in_next_round_ = 0;
};

}  // namespace weft::detail
