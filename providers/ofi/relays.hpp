#pragma once

#include "base/list.hpp"
#include "transport/transport.hpp"

#include <cstddef>
#include <deque>
#include <utility>

namespace weft::detail::ofi {

/// For a provider that may report one failure many times, when the operation is long gone or posted again. A relay is
/// posted in its place, and one that has failed rests for a long time, so it absorbs the repeats.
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
            if (operation_ != nullptr) owner_.put_back(*this, status.failed());
            return std::exchange(operation_, nullptr);
        }

        Relay* next = nullptr;

    private:
        friend Relays;

        Relays& owner_;
        Operation* operation_ = nullptr;
    };

    Relay& take(Operation& operation) {
        Relay& relay = free_.empty() ? all_.emplace_back(*this) : free_.pop_front();
        relay.operation_ = &operation;
        return relay;
    }

private:
    static constexpr std::size_t most_resting = 16384;

    void put_back(Relay& relay, bool failed) noexcept {
        (failed ? resting_ : free_).push_back(relay);
        if (failed && ++failures_ > most_resting) free_.push_back(resting_.pop_front());
    }

    std::deque<Relay> all_;
    List<Relay> free_;
    List<Relay> resting_;
    std::size_t failures_ = 0;
};

}  // namespace weft::detail::ofi
