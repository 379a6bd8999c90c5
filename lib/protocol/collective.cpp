#include "protocol/collective.hpp"

#include <bit>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::uint32_t bit(Purpose purpose) noexcept {
    return 1U << static_cast<unsigned>(purpose);
}

bool counts_frames(Purpose purpose) noexcept {
    return purpose == Purpose::quiesce || purpose == Purpose::close;
}

}  // namespace

std::string_view to_string(Purpose purpose) noexcept {
    switch (purpose) {
        case Purpose::barrier: return "barrier";
        case Purpose::sum_integers: return "sum of integers";
        case Purpose::sum_reals: return "sum of reals";
        case Purpose::quiesce: return "quiesce";
        case Purpose::close: return "close";
    }
    return "unknown";
}

Allreduce::Allreduce(Context& context, Control& control)
    : context_(context),
      control_(control),
      core_(std::bit_floor(context.peers.size())),
      last_step_(static_cast<std::uint32_t>(std::countr_zero(core_)) + 1) {}

std::optional<PeerIndex> Allreduce::source_at(std::uint32_t step) const noexcept {
    const PeerIndex self = context_.peers.self();
    if (self >= core_) return step == last_step_ ? std::optional(self - core_) : std::nullopt;
    if (step == 0) return self + core_ < context_.peers.size() ? std::optional(self + core_) : std::nullopt;
    return step < last_step_ ? std::optional(self ^ (1U << (step - 1))) : std::nullopt;
}

// The first step and the last mirror each other.
std::optional<PeerIndex> Allreduce::target_at(std::uint32_t step) const noexcept {
    return source_at(step == 0 || step == last_step_ ? last_step_ - step : step);
}

void Allreduce::begin(Purpose purpose, const Totals& values) {
    purpose_ = purpose;
    own_ = {.round = own_.round, .step = 0, .purposes = bit(purpose), .values = values};
    running_ = true;
    enter_step();
    advance();
}

void Allreduce::enter_step() {
    if (const auto target = target_at(own_.step)) control_.post(context_.peers.at(*target), wire::Kind::share, own_);
}

void Allreduce::on_share(PeerState& peer, const wire::Share& share) {
    if (share.round - own_.round > 1 || source_at(share.step) != peer.index || shares_[share.round % 2][share.step]) {
        context_.malformed(peer, "it holds step ", share.step, " of collective ", share.round,
                           ", which is not its turn");
        return;
    }
    shares_[share.round % 2][share.step] = share;
    advance();
}

void Allreduce::advance() {
    while (running_) {
        if (source_at(own_.step)) {
            const std::optional<wire::Share> share = std::exchange(shares_[own_.round % 2][own_.step], std::nullopt);
            if (!share) return;
            own_.purposes |= share->purposes;
            if (own_.step == last_step_) {
                own_.values = share->values;
            } else if (purpose_ == Purpose::sum_reals) {
                own_.values[0] = std::bit_cast<std::uint64_t>(std::bit_cast<double>(own_.values[0]) +
                                                              std::bit_cast<double>(share->values[0]));
            } else {
                own_.values = {own_.values[0] + share->values[0], own_.values[1] + share->values[1]};
            }
        }
        if (own_.step == last_step_) {
            running_ = false;
            ++own_.round;
        } else {
            ++own_.step;
            enter_step();
        }
    }
}

Status Allreduce::agreement() const {
    const std::uint32_t others = own_.purposes & ~bit(purpose_);
    if (others == 0) return {};
    return failure(Code::invalid_argument, "the workers disagree on a collective call: this one called ",
                   to_string(purpose_), ", and another ", to_string(static_cast<Purpose>(std::countr_zero(others))));
}

void Collective::begin(Purpose purpose, const Totals& values) {
    current_ = purpose;
    previous_.reset();
    status_ = broken_.failed() ? broken_ : Code::pending;
    in_round_ = running() && !counts_frames(purpose);
    if (in_round_) allreduce_.begin(purpose, values);
}

bool Collective::advance(const std::optional<Totals>& counts) {
    if (!running()) return false;
    if (!in_round_) {
        if (!counts) return false;
        in_round_ = true;
        allreduce_.begin(*current_, *counts);
        return true;
    }
    // The caller may go on to block outside weft, so the shares that others wait for must have left.
    if (allreduce_.running() || !control_.awaited_records_left()) return false;
    in_round_ = false;
    const Status agreement = allreduce_.agreement();
    const Totals& totals = allreduce_.result();
    if (agreement.failed() || !counts_frames(*current_) || (totals[0] == totals[1] && previous_ == totals)) {
        status_ = agreement;
    }
    previous_ = totals;
    return true;
}

void Collective::abandon(const Status& status) {
    broken_ = status;
    if (running()) status_ = status;
}

Status Collective::take_outcome() noexcept {
    current_.reset();
    return status_;
}

}  // namespace weft::detail
