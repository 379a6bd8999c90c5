#pragma once

#include "engine/am/leases.hpp"
#include "engine/am/records.hpp"
#include "engine/core/backlog.hpp"
#include "engine/core/error_queue.hpp"
#include "engine/core/module.hpp"
#include "engine/core/peer_table.hpp"

#include <weft/call.hpp>
#include <weft/detail/payload.hpp>
#include <weft/message.hpp>
#include <weft/statistics.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <unordered_map>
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

    /// One group's entries, which never move, since a handler may register another. Low ids need no hashing.
    class Table {
    public:
        [[nodiscard]] const Entry* find(HandlerId id) const noexcept {
            return id < low_.size() ? low_[id].get() : find_high(id);
        }
        std::unique_ptr<Entry>& operator[](HandlerId id);
        std::unique_ptr<Entry> take(HandlerId id);

    private:
        [[nodiscard]] const Entry* find_high(HandlerId id) const noexcept;

        std::vector<std::unique_ptr<Entry>> low_;
        std::unordered_map<HandlerId, std::unique_ptr<Entry>> high_;
    };

    Handlers(BiasedLock& lock, Transport& transport, const Limits& limits, PeerTable& peers, const Groups& groups,
             Backlog& backlog, ErrorQueue& errors, Statistics& statistics)
        : peers_(peers),
          groups_(groups),
          backlog_(backlog),
          errors_(errors),
          statistics_(statistics),
          leases_{lock, transport, LeaseBudget(limits.lease_bytes), LeaseBudget(limits.allocation_limit)} {}
    Handlers(const Handlers&) = delete;
    Handlers& operator=(const Handlers&) = delete;

    [[nodiscard]] BiasedLock& lock() const noexcept { return leases_.lock; }

    void add(std::uint32_t subject, Entry entry);
    void remove(std::uint32_t subject);
    Table take_group(GroupId group);

    [[nodiscard]] const Entry* find(std::uint32_t subject) const noexcept {
        const Table* const table = group_of(subject) == 0 ? &job_ : table_of(group_of(subject));
        return table != nullptr ? table->find(handler_of(subject)) : nullptr;
    }

    /// A caller that takes any number of bytes takes any result.
    [[nodiscard]] static bool gives(const Shape& shape, std::size_t result) noexcept {
        return shape.result == result || (shape.result && result == (any_number | 1U));
    }
    /// Whether the handler takes payloads of this size. `call` is null for a message.
    [[nodiscard]] static bool takes(const Entry* entry, std::size_t size, const wire::am::CallHeader* call) noexcept {
        if (entry == nullptr) return false;
        const Shape& shape = entry->shape;
        return (call != nullptr ? gives(shape, call->result_size) : !shape.result) &&
               (size == shape.element || (shape.array && (shape.element == 1 || size % shape.element == 0)));
    }

    /// Why `takes` is false.
    [[nodiscard]] Status explain_mismatch(std::uint32_t subject, const wire::am::CallHeader* call) const;
    /// Reports messages that are dropped for that reason.
    void report_mismatch(std::uint32_t subject, Peer source, std::size_t size, std::size_t count);

    [[nodiscard]] PayloadOwner owner_of(ArrivalTime arrived, std::uint32_t buffer = no_buffer) noexcept {
        return {leases_, arrived, buffer};
    }

    /// Handles each message of the batch, or reports why not. A handler's exception costs no other message.
    void dispatch(std::uint32_t subject, Batch batch);

    /// The same for a record of plain messages. Its batch is reused, since filling one in takes a noticeable part of
    /// the latency within a host.
    void dispatch(const Received& messages) {
        run_.source = messages.peer.id;
        run_.payloads = messages.record.items.data();
        run_.size = messages.record.header.size;
        run_.count = messages.record.header.count;
        run_.started = 0;
        run_owner_.arrived = messages.time;
        run_owner_.buffer = messages.buffer;
        run_each(messages.subject(), run_);
    }

    /// Runs the handler of a call, which replies through the batch's owner. A failure is for the caller.
    Status dispatch_call(std::uint32_t subject, const wire::am::CallHeader& call, Batch batch);

private:
    [[gnu::always_inline]] void run_each(std::uint32_t subject, Batch& batch) {
        const Entry* const entry = find(subject);
        if (!takes(entry, batch.size, nullptr)) [[unlikely]] {
            report_mismatch(subject, batch.source, batch.size, batch.count);
            return;
        }
        statistics_.messages_handled += batch.count;
        statistics_.bytes_handled += batch.count * batch.size;
        peers_.handling = batch.source;
        backlog_.allow_overdrafts(batch.count);
        while (batch.started < batch.count) {
            try {
                const BiasedLock::Released released(lock());
                entry->handler->handle(batch);
            } catch (...) {
                errors_.report(std::current_exception());
            }
        }
        peers_.handling.reset();
    }

    [[nodiscard]] const Table* table_of(GroupId group) const noexcept;

    PeerTable& peers_;
    const Groups& groups_;
    Backlog& backlog_;
    ErrorQueue& errors_;
    Statistics& statistics_;
    Leases leases_;
    PayloadOwner run_owner_{leases_};
    Batch run_{.source = {}, .owner = &run_owner_};
    Table job_;
    std::unordered_map<GroupId, Table> tables_;
};

}  // namespace weft::detail
