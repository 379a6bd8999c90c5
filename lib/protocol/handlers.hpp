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
        std::uint32_t buffer = no_buffer;             // one of the transport's
        std::shared_ptr<const void> allocation = {};  // made for this message alone
    };

    Handlers(Context& context, Control& control)
        : context_(context),
          control_(control),
          leased_copies_(context.limits.lease_bytes),
          leased_allocations_(context.limits.allocation_limit) {}
    Handlers(const Handlers&) = delete;
    Handlers& operator=(const Handlers&) = delete;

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
               (size == shape.element || (shape.array && (shape.element == 1 || size % shape.element == 0)));
    }

    /// Reports messages that `takes` has refused.
    void report_misfit(std::uint32_t subject, Peer source, std::size_t size, std::size_t count);

    /// Handles each message of the batch or reports why not. A handler's exception costs no other message.
    void dispatch(std::uint32_t subject, Batch batch, Home home);

    /// The same for a run. Its batch is kept ready, since filling one in is a good part of the latency within a host.
    void dispatch(Peer source, const wire::RecordHeader& run, const std::byte* payloads, std::uint32_t buffer) {
        run_.source = source;
        run_.payloads = payloads;
        run_.size = run.size;
        run_.count = run.count;
        run_.started = 0;
        run_owner_.buffer = buffer;
        handle(run.subject, run_);
    }

    /// Handles a call. Whatever goes wrong is the reply.
    void answer(PeerState& peer, std::uint32_t subject, const wire::CallHead& call, Batch batch, Home home);

    [[nodiscard]] bool has_turn_to_end() const noexcept { return replied_ || !removed_.empty(); }
    void end_turn() {
        replied_ = false;
        while (!removed_.empty()) std::exchange(removed_, {}).clear();
    }

private:
    [[gnu::always_inline]] void handle(std::uint32_t subject, Batch& batch) {
        const Entry* const entry = find(subject);
        if (!takes(entry, batch.size, nullptr)) [[unlikely]] {
            report_misfit(subject, batch.source, batch.size, batch.count);
            return;
        }
        context_.statistics.messages_handled += batch.count;
        context_.statistics.bytes_handled += batch.count * batch.size;
        context_.handling = batch.source;
        while (batch.started < batch.count) {
            try {
                entry->handler->handle(batch);
            } catch (...) {
                context_.faults.report(std::current_exception());
            }
        }
        context_.handling.reset();
    }

    [[nodiscard]] const Table* table_of(GroupId group) const noexcept;
    [[nodiscard]] Status explain_misfit(std::uint32_t subject, const wire::CallHead* call) const;

    Context& context_;
    Control& control_;
    LeaseBudget leased_copies_;
    LeaseBudget leased_allocations_;  // apart from those of fetches, which must never wait for a lease
    PayloadOwner run_owner_{leased_copies_, leased_allocations_, context_};
    Batch run_{.source = {}, .owner = &run_owner_};
    Table job_;
    std::unordered_map<GroupId, Table> groups_;
    std::vector<Table> removed_;
    bool replied_ = false;
};

}  // namespace weft::detail
