#include "protocol/handlers.hpp"

#include "protocol/replier.hpp"

#include <weft/call.hpp>

#include <utility>

namespace weft::detail {

void reply(const Batch& batch, Bytes result) {
    batch.owner->replier->send(result);
}

std::optional<Timestamp> timestamp(const Batch& batch) noexcept {
    return batch.owner->context.arrival.on(batch.owner->context.clock);
}

void Handlers::add(std::uint32_t subject, Entry entry) {
    const HandlerId id = handler_of(subject);
    if (find(subject) != nullptr) fail(Code::invalid_argument, "handler id ", id, " is already taken");
    Table& table = group_of(subject) == 0 ? job_ : groups_[group_of(subject)];
    if (id >= table.size()) table.resize(id + std::size_t{1});
    table[id] = std::make_unique<Entry>(std::move(entry));
}

void Handlers::remove(std::uint32_t subject) {
    if (find(subject) == nullptr)
        fail(Code::invalid_argument, "handler id ", handler_of(subject), " is not registered");
    // What it has captured may use the worker as it is destroyed, so the table is done with first.
    const auto entry = std::move((group_of(subject) == 0 ? job_ : groups_[group_of(subject)])[handler_of(subject)]);
}

Handlers::Table Handlers::take_group(GroupId group) {
    auto node = groups_.extract(group);
    return node ? std::move(node.mapped()) : Table();
}

const Handlers::Table* Handlers::table_of(GroupId group) const noexcept {
    const auto found = groups_.find(group);
    return found != groups_.end() ? &found->second : nullptr;
}

Status Handlers::explain_misfit(std::uint32_t subject, const wire::CallHead* call) const {
    const HandlerId id = handler_of(subject);
    const Entry* const entry = find(subject);
    if (!context_.groups.exists(group_of(subject))) {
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
    if (call != nullptr && shape.result != call->result_size) {
        return failure(Code::wrong_size, "handler ", id, " gives ", *shape.result, " bytes, not ", call->result_size);
    }
    return failure(Code::wrong_size, "handler ", id, " takes ", shape.array ? "multiples of " : "", shape.element,
                   " bytes");
}

void Handlers::report_misfit(std::uint32_t subject, Peer source, std::size_t size, std::size_t count) {
    const Status cause = explain_misfit(subject, nullptr);
    context_.faults.report(failure(cause.code(), "dropped ", count == 1 ? "a message" : concat(count, " messages"),
                                   " of ", size, " bytes from ", name_of(source), ": ", cause.message()));
}

void Handlers::dispatch(std::uint32_t subject, Batch batch, Home home) {
    PayloadOwner owner{leased_copies_, leased_allocations_, context_, home.buffer, std::move(home.allocation)};
    batch.owner = &owner;
    handle(subject, batch);
}

void Handlers::answer(PeerState& peer, std::uint32_t subject, const wire::CallHead& call, Batch batch, Home home) {
    const Replier replier(control_, peer, call);
    const Entry* const entry = find(subject);
    if (!takes(entry, batch.size, &call)) [[unlikely]] {
        const Status cause = explain_misfit(subject, &call);
        replier.refuse(cause.code(), concat(cause.message(), " (the argument has ", batch.size, " bytes)"));
        return;
    }
    ++context_.statistics.messages_handled;
    context_.statistics.bytes_handled += batch.size;
    PayloadOwner owner{leased_copies_, leased_allocations_,        context_,
                       home.buffer,    std::move(home.allocation), &replier};
    batch.owner = &owner;
    context_.handling = batch.source;
    try {
        entry->handler->handle(batch);
    } catch (...) {
        replier.refuse(Code::call_failed, message_of(std::current_exception()));
    }
    context_.handling.reset();
    // Like the first message of a burst, so that a lone reply does not wait for the turn's other handlers.
    if (!std::exchange(replied_, true)) control_.push(peer);
}

}  // namespace weft::detail
