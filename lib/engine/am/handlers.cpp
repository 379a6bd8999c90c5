#include "engine/am/handlers.hpp"

#include <utility>

namespace weft::detail {

std::optional<Timestamp> timestamp(const Batch& batch) noexcept {
    return batch.owner->arrived.get();
}

std::unique_ptr<Handlers::Entry>& Handlers::Table::operator[](HandlerId id) {
    constexpr HandlerId first_high = 256;
    if (id >= first_high) return high_[id];
    low_.resize(std::max(low_.size(), id + std::size_t{1}));
    return low_[id];
}

std::unique_ptr<Handlers::Entry> Handlers::Table::take(HandlerId id) {
    std::unique_ptr<Entry> entry = std::move((*this)[id]);
    high_.erase(id);
    return entry;
}

const Handlers::Entry* Handlers::Table::find_high(HandlerId id) const noexcept {
    const auto found = high_.find(id);
    return found != high_.end() ? found->second.get() : nullptr;
}

void Handlers::add(std::uint32_t subject, Entry entry) {
    const HandlerId id = handler_of(subject);
    if (find(subject) != nullptr) fail(Code::invalid_argument, "handler id ", id, " is already taken");
    Table& table = group_of(subject) == 0 ? job_ : tables_[group_of(subject)];
    table[id] = std::make_unique<Entry>(std::move(entry));
}

void Handlers::remove(std::uint32_t subject) {
    const HandlerId id = handler_of(subject);
    if (find(subject) == nullptr) fail(Code::invalid_argument, "handler id ", id, " is not registered");
    // What the handler has captured may use the worker as it is destroyed, so it leaves the table first.
    const auto entry = (group_of(subject) == 0 ? job_ : tables_[group_of(subject)]).take(id);
}

Handlers::Table Handlers::take_group(GroupId group) {
    auto node = tables_.extract(group);
    return node ? std::move(node.mapped()) : Table();
}

const Handlers::Table* Handlers::table_of(GroupId group) const noexcept {
    const auto found = tables_.find(group);
    return found != tables_.end() ? &found->second : nullptr;
}

Status Handlers::explain_mismatch(std::uint32_t subject, const wire::am::CallHeader* call) const {
    const HandlerId id = handler_of(subject);
    const Entry* const entry = find(subject);
    if (!groups_.exists(group_of(subject))) {
        return failure(Code::unknown_handler, "the group of handler ", id, " has been destroyed");
    }
    if (entry == nullptr) {
        return failure(Code::unknown_handler, "no handler is registered for id ", id,
                       group_of(subject) != 0 ? " of its group" : "");
    }
    const Shape& shape = entry->shape;
    if (shape.result.has_value() != (call != nullptr)) {
        return failure(Code::wrong_size, "handler ", id, shape.result ? " takes calls" : " takes messages, not calls");
    }
    if (call != nullptr && !gives(shape, call->result_size)) {
        const auto text = [](std::size_t size) {
            return concat((size & any_number) != 0 ? "multiples of " : "", size & ~any_number);
        };
        return failure(Code::wrong_size, "handler ", id, " gives ", text(*shape.result), " bytes, not ",
                       text(call->result_size));
    }
    return failure(Code::wrong_size, "handler ", id, " takes ", shape.array ? "multiples of " : "", shape.element,
                   " bytes");
}

void Handlers::report_mismatch(std::uint32_t subject, Peer source, std::size_t size, std::size_t count) {
    if (!groups_.exists(group_of(subject)) && groups_.was_revoked(group_of(subject))) return;
    const Status cause = explain_mismatch(subject, nullptr);
    errors_.report(failure(cause.code(), "dropped ", count == 1 ? "a message" : concat(count, " messages"), " of ",
                           size, " bytes from ", name_of(source), ": ", cause.message()));
}

void Handlers::dispatch(std::uint32_t subject, Batch batch) {
    run_each(subject, batch);
}

Status Handlers::dispatch_call(std::uint32_t subject, const wire::am::CallHeader& call, Batch batch) {
    const Entry* const entry = find(subject);
    if (!takes(entry, batch.size, &call)) [[unlikely]] {
        const Status cause = explain_mismatch(subject, &call);
        return failure(cause.code(), cause.message(), " (the argument has ", batch.size, " bytes)");
    }
    ++statistics_.messages_handled;
    statistics_.bytes_handled += batch.size;
    Status status;
    peers_.handling = batch.source;
    backlog_.allow_overdrafts(1);
    try {
        const BiasedLock::Released released(lock());
        entry->handler->handle(batch);
    } catch (...) {
        status = {Code::call_failed, message_of(std::current_exception())};
    }
    peers_.handling.reset();
    return status;
}

}  // namespace weft::detail
