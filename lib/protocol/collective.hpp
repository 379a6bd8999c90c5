#pragma once

#include "protocol/context.hpp"
#include "protocol/control.hpp"
#include "wire/record.hpp"

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace weft::detail {

enum class Purpose : std::uint8_t { barrier, sum_integers, sum_reals, quiesce, close };

std::string_view to_string(Purpose purpose) noexcept;

using Totals = std::array<std::uint64_t, 2>;

/// A sum over all workers by recursive doubling. Partners add the same two values, so every worker gets the same
/// bits. Workers beyond the largest power of two hand their values to a partner first, and get the result last.
class Allreduce {
public:
    Allreduce(Context& context, Control& control);

    void begin(Purpose purpose, const Totals& values);
    void on_share(PeerState& peer, const wire::Share& share);

    [[nodiscard]] bool running() const noexcept { return running_; }
    [[nodiscard]] const Totals& result() const noexcept { return own_.values; }

    /// A failure if the workers did not all take part for the same purpose.
    Status agreement() const;

private:
    static constexpr std::uint32_t most_steps = 32;

    [[nodiscard]] std::optional<PeerIndex> source_at(std::uint32_t step) const noexcept;
    [[nodiscard]] std::optional<PeerIndex> target_at(std::uint32_t step) const noexcept;
    void enter_step();
    void advance();

    Context& context_;
    Control& control_;
    std::uint32_t core_;       // the largest power of two that is at most the number of workers
    std::uint32_t last_step_;  // which hands the result back
    wire::Share own_;
    Purpose purpose_ = Purpose::barrier;
    bool running_ = false;
    // No worker can finish a round without this one, so none is more than a round ahead.
    std::array<std::array<std::optional<wire::Share>, most_steps>, 2> shares_{};
};

/// The collective call that this worker is in.
///
/// Quiescence sums the message frames sent and handled. A worker adds its counts only while it is idle, and only a
/// frame can give it new work, so two rounds in a row with equal, unchanged totals mean that nothing is left.
class Collective {
public:
    Collective(Context& context, Control& control) : control_(control), allreduce_(context, control) {}

    void begin(Purpose purpose, const Totals& values);
    void on_share(PeerState& peer, const wire::Share& share) { allreduce_.on_share(peer, share); }

    /// `counts` are the frames sent and handled, if the worker is idle. True if anything changed.
    bool advance(const std::optional<Totals>& counts);

    /// Fails this call and all later ones.
    void abandon(const Status& status);

    /// The call that has begun and whose outcome has not been taken.
    [[nodiscard]] std::optional<Purpose> current() const noexcept { return current_; }
    [[nodiscard]] bool running() const noexcept { return status_.pending(); }
    Status take_outcome() noexcept;
    [[nodiscard]] const Totals& result() const noexcept { return allreduce_.result(); }

private:
    Control& control_;
    Allreduce allreduce_;
    std::optional<Purpose> current_;
    Status status_;
    Status broken_;
    bool in_round_ = false;
    std::optional<Totals> previous_;
};

}  // namespace weft::detail
