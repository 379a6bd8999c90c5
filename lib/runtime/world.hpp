#pragma once

#include "connection/contact.hpp"
#include "protocol/job_cards.hpp"
#include "protocol/limits.hpp"

#include <weft/options.hpp>

#include <memory>
#include <span>
#include <vector>

namespace weft::detail {

class WorkerCore;

/// What a simulated rank has in place of a launcher, a fabric, a clock and a scheduler. The calls that let time pass
/// run other ranks, and throw if this one has crashed meanwhile.
class World {
public:
    struct Berth {
        std::vector<std::unique_ptr<Transport>> transports;  // for each worker
        std::span<const Card> cards;
    };

    [[nodiscard]] virtual Job job() const = 0;
    /// Returns once every rank has called it.
    virtual Berth join(const Limits& limits, std::uint16_t workers) = 0;
    /// For the report of a deadlock.
    virtual void enrol(WorkerCore& core) = 0;
    virtual void strike_off(const WorkerCore& core) noexcept = 0;

    /// Whether the rank is being unwound. What it then loses is no news.
    [[nodiscard]] virtual bool is_over() const noexcept = 0;

    [[nodiscard]] virtual Instant now() const noexcept = 0;
    /// Takes the time that a turn does.
    virtual void take_turn() = 0;
    /// Does not throw inside a handler, where that would be taken for the handler's own exception.
    virtual void work(Instant::duration duration) = 0;
    /// Or until a transport that is armed has an event.
    virtual void sleep_until(Instant time) = 0;
    /// Ends such a sleep. Another rank may call it.
    virtual void wake() noexcept = 0;
    /// A loop around `progress()` would take hours to get through an idle second, so it is slowed down.
    virtual void pace_polling(bool is_busy, Instant alarm) = 0;

protected:
    ~World() = default;
};

/// Null unless this thread is running a simulated rank.
[[gnu::tls_model("initial-exec")]] inline thread_local constinit World* world = nullptr;

inline void refuse_in_simulation(std::string_view what) {
    if (world != nullptr) fail(Code::invalid_argument, "a simulated rank cannot use ", what);
}

}  // namespace weft::detail
