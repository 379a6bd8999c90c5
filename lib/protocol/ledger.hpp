#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace weft::detail {

/// Counts the operations that have been accepted and have yet to put their last record on the message lane or to hear
/// from their peer. A flush waits for those that were there when it began, and quiescence for all.
class Ledger {
    struct Settle {
        void operator()(Ledger* ledger) const noexcept {
            --ledger->open_;
            if (epoch != ledger->epoch_) --ledger->flushing_;
        }
        std::uint64_t epoch;
    };

public:
    /// Stands for one operation until it is destroyed.
    using Entry = std::unique_ptr<Ledger, Settle>;

    [[nodiscard]] Entry enter() noexcept {
        ++open_;
        return {this, Settle{epoch_}};
    }

    void begin_flush() noexcept {
        ++epoch_;
        flushing_ = open_;
    }

    [[nodiscard]] bool flushed() const noexcept { return flushing_ == 0; }
    [[nodiscard]] bool empty() const noexcept { return open_ == 0; }

private:
    std::size_t open_ = 0;
    std::size_t flushing_ = 0;
    std::uint64_t epoch_ = 0;
};

}  // namespace weft::detail
