#pragma once

#include "protocol/context.hpp"
#include "protocol/control.hpp"
#include "protocol/leases.hpp"
#include "wire/items.hpp"

#include <weft/detail/payload.hpp>
#include <weft/message.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

namespace weft::detail {

/// The program's handlers, and the one place that calls them. A subject is a group's id above a handler's.
class Handlers {
public:
    struct Entry {
        Shape shape;
        std::unique_ptr<Handler> handler;
        HandlerOptions options;
    };

    using Table = std::vector<std::unique_ptr<Entry>>;  // a handler may register another while it runs

    /// Where a payload lies, which decides how a handler can keep it.
    struct Home {
        std::optional<std::uint32_t> buffer = {};     // one of the transport's
        std::shared_ptr<const void> allocation = {};  // made for this message alone
    };

    Handlers(Context& context, Control& control)
        : context_(context),
          control_(control),
          leased_copies_(context.limits.lease_bytes),
          leased_allocations_(context.limits.allocation_limit) {}

    void add(std::uint32_t subject, Entry entry);
    void remove(std::uint32_t subject);

    Table take_group(GroupId group);

    /// For handlers that have been taken while one of them may be running.
    void keep_for_turn(Table handlers) { removed_.push_back(std::move(handlers)); }

    [[nodiscard]] const Entry* find(std::uint32_t subject) const noexcept {
        const Table* const table = group_of(subject) == 0 ? &job_ : table_of(group_of(subject));
        return table != nullptr && handler_of(subject) < table->size() ? (*table)[handler_of(subject)].get() : nullptr;
    }

    /// Whether the handler takes payloads of this size. `call` is null for a message.
    [[nodiscard]] static bool takes(const Entry* entry, std::size_t size, const wire::CallHead* call) noexcept {
        if (entry == nullptr) return false;
        const Shape& shape = entry->shape;
        return (call != nullptr ? shape.result == call->result_size : !shape.result) &&
               (shape.array ? size % shape.element == 0 : size == shape.element);
    }

    /// Reports messages that `takes` has refused.
    void report_misfit(std::uint32_t subject, Peer source, std::size_t size, std::size_t count);

    /// Handles each message of the batch or reports why not. A handler's exception costs no other message.
    void dispatch(std::uint32_t subject, Batch batch, Home home);

    /// Handles a call. Whatever goes wrong is the reply.
    void answer(PeerState& peer, std::uint32_t subject, const wire::CallHead& call, Batch batch, Home home);

    [[nodiscard]] bool has_turn_to_end() const noexcept { return replied_ || !removed_.empty(); }
    void end_turn() {
        replied_ = false;
        while (!removed_.empty()) std::exchange(removed_, {}).clear();
    }

private:
    [[nodiscard]] const Table* table_of(GroupId group) const noexcept;
    [[nodiscard]] Status explain_misfit(std::uint32_t subject, const wire::CallHead* call) const;

    Context& context_;
    Control& control_;
    LeaseBudget leased_copies_;
    LeaseBudget leased_allocations_;  // apart from those of fetches, which must never wait for a lease
    Table job_;
    std::unordered_map<GroupId, Table> groups_;
    std::vector<Table> removed_;
    bool replied_ = false;
};

}  // namespace weft::detail
