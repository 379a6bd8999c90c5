#pragma once

#include "engine/core/explanation.hpp"
#include "engine/core/groups.hpp"
#include "engine/core/peer_state.hpp"
#include "engine/core/timestamps.hpp"
#include "wire/record.hpp"

#include <array>
#include <cstdint>
#include <memory>

namespace weft::detail {

/// A record that has arrived. Its bytes are valid only during the call that it is passed to.
struct Received {
    [[nodiscard]] Bytes item() const noexcept { return record.first_item(); }
    [[nodiscard]] wire::Kind kind() const noexcept { return record.header.kind; }
    [[nodiscard]] std::uint32_t subject() const noexcept { return record.header.subject; }

    /// Calls `handle(header)` if the item is exactly one `Header`. False if it is not, or if `handle` returns false.
    template <class Header, class Handle>
    bool decode(Handle handle) const {
        const std::optional<Header> header = wire::take_all<Header>(item());
        return header && handle(*header);
    }
    /// The same for a `Header` that is followed by data, with `handle(header, data)`.
    template <class Header, class Handle>
    bool decode_with_data(Handle handle) const {
        Bytes data = item();
        const std::optional<Header> header = wire::take<Header>(data);
        return header && handle(*header, data);
    }

    PeerState& peer;
    wire::Record record;
    ArrivalTime time = {};
    std::uint32_t buffer = no_buffer;  // the transport's receive buffer in which the record lies
};

class Module;

/// By `wire::module_of` a record's kind. The entries of unused numbers are null.
using ModuleTable = std::array<Module*, wire::max_modules>;

/// One family of records, and the code that acts on them: usually a kind of operation. No hook runs the program's code.
class Module {
public:
    using Labeller = const char* (*)(wire::Kind kind) noexcept;

    Module(const Module&) = delete;
    Module& operator=(const Module&) = delete;

    /// What a trace calls a frame that begins with a record of this kind.
    [[nodiscard]] const char* label_of(wire::Kind kind) const noexcept { return labeller_(kind); }

    /// A record on the message lane, in the order sent. These two return false for one that is malformed.
    virtual bool on_message(const Received& /*received*/) { return false; }
    /// A record on the control lane, in any order.
    virtual bool on_control(const Received& /*received*/) { return false; }

    /// Called before the peer's operations are ended. `is_error` is false for a peer that had finished closing.
    virtual void on_peer_failure(PeerState& /*peer*/, bool /*is_error*/) {}
    virtual void on_group_added(const std::shared_ptr<const RankMap>& /*group*/) {}
    /// The program has been given `to`, a group of the survivors of `from`.
    virtual void on_group_shrunk(const RankMap& /*from*/, const RankMap& /*to*/) {}
    virtual void on_group_removed(GroupId /*group*/) {}
    /// Fails what waits for the group's members. It is repeated on each tick until the members have agreed.
    virtual void on_group_revoked(const RankMap& /*group*/, const Status& /*status*/) {}
    /// The program has begun to close the worker, and will post no more operations outside handlers.
    virtual void on_closing() {}
    /// Called repeatedly while a closing worker waits for this dynamic peer to leave.
    virtual void on_disconnecting(PeerState& /*peer*/) {}
    /// The transport has been closed, and every operation has ended.
    virtual void after_shut_down() {}

    /// Called about ten times a second while the worker makes progress. In a simulation, only if `needs_tick()`.
    virtual void on_tick() {}
    [[nodiscard]] virtual bool needs_tick() const { return false; }

    /// Adds what no single operation can tell.
    virtual void explain(Explanation& /*explanation*/) {}

protected:
    /// Enters the module in the table, through which it gets its records and the calls above.
    Module(ModuleTable& table, unsigned number, Labeller labeller) : labeller_(labeller) {
        if (table.at(number) != nullptr) fail(Code::invalid_argument, "two modules have the number ", number);
        table[number] = this;
    }
    ~Module() = default;

private:
    Labeller labeller_;
};

template <class Visit>
void for_each_module(const ModuleTable& table, Visit visit) {
    for (Module* const module : table) {
        if (module != nullptr) visit(*module);
    }
}

}  // namespace weft::detail
