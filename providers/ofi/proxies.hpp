#pragma once

#include "base/list.hpp"
#include "transport/transport.hpp"

#include <cstddef>
#include <deque>
#include <utility>

namespace weft::detail::ofi {

/// Proxy operations, for a provider that may report one failure many times, even after the operation has been freed or
/// reused. A proxy is posted in the operation's place. One that has failed is not reused for a long time, so it absorbs
/// the repeated errors.
class Proxies {
public:
    class Proxy final : public TransportRequest {
    public:
        explicit Proxy(Proxies& owner) noexcept : owner_(owner) {}

        void on_end(const Status& status) override {
            if (TransportRequest* const operation = detach(status)) operation->on_end(status);
        }

        /// Detaches the real operation. Call it directly for a post that was not accepted.
        TransportRequest* detach(const Status& status) noexcept {
            if (operation_ != nullptr) owner_.put_back(*this, status.failed());
            return std::exchange(operation_, nullptr);
        }

        Proxy* next = nullptr;

    private:
        friend Proxies;

        Proxies& owner_;
        TransportRequest* operation_ = nullptr;
    };

    Proxy& take(TransportRequest& operation) {
        Proxy& proxy = free_.empty() ? all_.emplace_back(*this) : free_.pop_front();
        proxy.operation_ = &operation;
        return proxy;
    }

private:
    static constexpr std::size_t max_quarantined = 16384;

    void put_back(Proxy& proxy, bool failed) noexcept {
        (failed ? quarantined_ : free_).push_back(proxy);
        if (failed && ++failures_ > max_quarantined) free_.push_back(quarantined_.pop_front());
    }

    std::deque<Proxy> all_;
    List<Proxy> free_;
    List<Proxy> quarantined_;
    std::size_t failures_ = 0;
};

}  // namespace weft::detail::ofi
