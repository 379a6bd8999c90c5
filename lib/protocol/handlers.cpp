#include "protocol/handlers.hpp"

#include <utility>

namespace weft::detail {

void Handlers::add(HandlerId id, Entry entry) {
    if (find(id) != nullptr) fail(Code::invalid_argument, "handler id ", id, " is already taken");
    if (id >= entries_.size()) entries_.resize(id + std::size_t{1});
    entries_[id] = std::make_unique<Entry>(std::move(entry));
}

void Handlers::remove(HandlerId id) {
    if (find(id) == nullptr) fail(Code::invalid_argument, "handler id ", id, " is not registered");
    entries_[id].reset();
}

void Handlers::report_misfit(std::uint32_t id, Peer source, std::size_t size, std::size_t count) {
    const std::string dropped = concat("dropped ", count == 1 ? "a message" : concat(count, " messages"), " of ", size,
                                       " bytes from ", name_of(source), ": ");
    if (const Entry* const entry = find(id)) {
        context_.faults.report(failure(Code::wrong_size, dropped, "handler ", id, " takes ",
                                       entry->shape.array ? "multiples of " : "", entry->shape.element, " bytes"));
    } else {
        context_.faults.report(failure(Code::unknown_handler, dropped, "no handler is registered for id ", id));
    }
}

void Handlers::dispatch(std::uint32_t id, Batch batch, std::optional<std::uint32_t> buffer,
                        std::shared_ptr<const void> allocation) {
    const Entry* const entry = find(id);
    if (!takes(entry, batch.size)) [[unlikely]] {
        report_misfit(id, batch.source, batch.size, batch.count);
        return;
    }
    context_.statistics.messages_handled += batch.count;
    context_.statistics.bytes_handled += batch.count * batch.size;
    PayloadOwner owner{leased_copies_, leased_allocations_, context_.transport, buffer, std::move(allocation)};
    batch.owner = &owner;
    while (batch.started < batch.count) {
        try {
            entry->handler->handle(batch);
        } catch (...) {
            context_.faults.report(std::current_exception());
        }
    }
}

}  // namespace weft::detail
