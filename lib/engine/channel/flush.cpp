#include "engine/channel/flush.hpp"

#include <utility>

namespace weft::detail {

class Flushes::Flush final : public Op {
public:
    explicit Flush(Flushes& flushes) noexcept : flushes_(flushes), round_(flushes.round_ + 1) {
        ++flushes.in_next_round_;
    }

    [[nodiscard]] std::string describe() const override { return "a flush"; }

    void resume() override {
        const Status status = flushes_.advance(round_);
        status.pending() ? flushes_.ops_.watch(*this) : flushes_.ops_.finish(*this, status);
    }

    void on_abort(const Status& status) override { flushes_.ops_.finish(*this, status); }
    void on_end() override { --(round_ == flushes_.round_ ? flushes_.in_round_ : flushes_.in_next_round_); }

private:
    Flushes& flushes_;
    std::uint64_t round_;
};

Status Flushes::post(const Post& call) {
    if (!call.is_followed()) return Notifier::missing("a flush");
    if (Status status = Notifier::check(call.completion); !status.done()) return status;
    ops_.schedule(ops_.start<Flush>(call.spec(nullptr, Scope::quiesce), *this));
    return Code::pending;
}

Status Flushes::advance(std::uint64_t round) {
    if (Status loss = channel_.take_loss(); loss.failed()) return loss;
    if (round != round_) {
        if (in_round_ != 0) return Code::pending;
        round_ = round;
        in_round_ = std::exchange(in_next_round_, 0);
        has_requested_acks_ = false;
        ops_.begin_flush();
    }
    if (!ops_.is_flushed()) return Code::pending;
    if (!std::exchange(has_requested_acks_, true)) channel_.outbox.request_acks();
    return channel_.outbox.has_requested_acks() ? Code::done : Code::pending;
}

}  // namespace weft::detail
