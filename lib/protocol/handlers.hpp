#pragma once

#include "protocol/context.hpp"
#include "protocol/leases.hpp"

#include <weft/detail/payload.hpp>
#include <weft/message.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

namespace weft::detail {

/// The program's handlers, and the one place that calls them.
class Handlers {
public:
    struct Entry {
        Shape shape;
        std::unique_ptr<Handler> handler;
        HandlerOptions options;
    };

    explicit Handlers(Context& context)
        : context_(context),
          leased_copies_(context.limits.lease_bytes),
          leased_allocations_(context.limits.allocation_limit) {}

    void add(HandlerId id, Entry entry);
    void remove(HandlerId id);

    [[nodiscard]] const Entry* find(std::uint32_t id) const noexcept {
        return id < entries_.size() ? entries_[id].get() : nullptr;
    }

    /// Whether the handler takes payloads of this size.
    [[nodiscard]] static bool takes(const Entry* entry, std::size_t size) noexcept {
        if (entry == nullptr) return false;
        return entry->shape.array ? size % entry->shape.element == 0 : size == entry->shape.element;
    }

    /// Reports messages that `takes` has refused.
    void report_misfit(std::uint32_t id, Peer source, std::size_t size, std::size_t count);

    /// Handles each message of the batch or reports why not. A handler's exception costs no other message.
    void dispatch(std::uint32_t id, Batch batch, std::optional<std::uint32_t> buffer,
                  std::shared_ptr<const void> allocation = {});

private:
    Context& context_;
    LeaseBudget leased_copies_;
    LeaseBudget leased_allocations_;               // apart from those of fetches, which must never wait for a lease
    std::vector<std::unique_ptr<Entry>> entries_;  // a handler may register another while it runs
};

}  // namespace weft::detail
