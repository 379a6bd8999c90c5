#pragma once

#include "transport/transport.hpp"

#include <deque>
#include <utility>

namespace weft::detail::ofi {

/// For a provider that may report one failure many times, when the operation is long gone or posted again. A relay is
/// posted in its place, and one that has failed is never used again, so it absorbs the repeats.
class Relays {
public:
    class Relay final : public Operation {
    public:
        explicit Relay(Relays& owner) noexcept : owner_(owner) {}

        void on_end(const Status& status) override {
            if (Operation* const operation = let_go(status)) operation->on_end(status);
        }

        /// Called directly for a post that was not accepted.
        Operation* let_go(const Status& status) noexcept {
            if (operation_ != nullptr && !status.failed()) next_ = std::exchange(owner_.free_, this);
            return std::exchange(operation_, nullptr);
        }

    private:
        friend Relays;

        Relays& owner_;
        Operation* operation_ = nullptr;
        Relay* next_ = nullptr;
    };

    Relay& take(Operation& operation) {
        Relay& relay = free_ != nullptr ? *std::exchange(free_, free_->next_) : all_.emplace_back(*this);
        relay.operation_ = &operation;
        return relay;
    }

private:
    std::deque<Relay> all_;
    Relay* free_ = nullptr;
};

}  // namespace weft::detail::ofi
