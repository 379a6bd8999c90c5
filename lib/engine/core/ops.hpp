#pragma once

#include "base/linked_list.hpp"
#include "base/pool.hpp"
#include "device/devices.hpp"
#include "engine/core/op.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <memory_resource>
#include <set>
#include <type_traits>
#include <typeinfo>
#include <utility>

namespace weft::detail {

/// A worker's unfinished operations, and all that is the same for every kind of them.
class Ops {
public:
    /// What one operation takes from the pool.
    static constexpr std::size_t footprint = 432;

    Ops(Backlog& backlog, Callbacks& callbacks, ErrorQueue& errors, Devices& devices) noexcept
        : backlog_(backlog), callbacks_(callbacks), errors_(errors), devices_(devices) {}

    // Starting and ending --------------------------------------------------------------------------------------------

    template <class T, class... Arguments>
    T& start(const OpSpec& spec, Arguments&&... arguments) {
        T& op = create<T>(std::forward<Arguments>(arguments)...);
        enter(op, spec);
        return op;
    }

    /// The fast paths, for an operation with no scope, charge, region or deadline, whose request
    /// `Notifier::is_reusable`. Its peer, if it has one, has not failed.
    template <class T, class... Arguments>
    [[gnu::always_inline]] T& start_plain(PeerState* peer, std::span<std::byte> buffer, const Request& request,
                                          Arguments&&... arguments) {
        T& op = create<T>(std::forward<Arguments>(arguments)...);
        op.peer = peer;
        op.buffer = TypedBuffer::to_write(buffer);
        op.is_plain = true;
        if (peer != nullptr) ++peer->ops[static_cast<std::size_t>(Scope::none)];
        op.notifier_.bind_reusable(request, {this, op.id});
        return op;
    }
    /// It has succeeded, has no children, and needs no `on_end`.
    template <class T>
    [[gnu::always_inline]] void finish_plain(T& op) {
        op.notifier_.notify_reusable(callbacks_);
        if (op.peer != nullptr) --op.peer->ops[static_cast<std::size_t>(Scope::none)];
        ++ended_;
        Slot& slot = slots_.get(op.id);
        slot.op = nullptr;
        std::destroy_at(&op);
        slots_.destroy(slot);
    }

    /// Gives a completion to an operation that was started without one.
    void follow(Op& op, const Completion& completion) { op.notifier_.bind(completion, {this, op.id}); }

    /// The operation's own part is over. It ends now, and is destroyed, unless it still has children.
    void finish(Op& op, const Status& status = {});

    /// The same, once the callbacks that wait now have run.
    void finish_after_callbacks(OpId id, const Status& status);

    /// Ends a child that could not begin. It does not count as ended, or a wait that retries it would never sleep.
    void discard(Op& op) {
        finish(op);
        --ended_;
    }

    /// For a send that was copied, and so needs no operation.
    void complete_at_once(const Completion& completion) {
        if (Notifier::wanted(completion)) Notifier::complete_at_once(completion, callbacks_);
    }

    /// How many operations have ever ended.
    [[nodiscard]] std::uint64_t ended() const noexcept { return ended_; }

    // Finding --------------------------------------------------------------------------------------------------------

    /// Null if the operation has ended, or is not a `T`.
    template <class T>
    [[nodiscard]] T* find(OpId id) noexcept {
        return as<T>(slots_.find(id));
    }
    /// The same for an id that came from a peer, which may name only its own operations.
    template <class T>
    [[nodiscard]] T* find(OpId id, const PeerState& peer) noexcept {
        T* const op = find<T>(id);
        return op != nullptr && op->peer == &peer ? op : nullptr;
    }
    /// The same by the low half of an id, which is unique only among the operations that have not ended.
    template <class T>
    [[nodiscard]] T* find_by_index(std::uint32_t index, const PeerState& peer) noexcept {
        T* const op = as<T>(slots_.at(index));
        return op != nullptr && op->peer == &peer ? op : nullptr;
    }

    /// `visit` may start and end any operation.
    template <class T, class Visit>
    void for_each(Visit visit) {
        slots_.for_each([&](Slot& slot) {
            if (T* const op = as<T>(&slot)) visit(*op);
        });
    }

    // Buffers --------------------------------------------------------------------------------------------------------

    /// Done if an operation of this worker's may name `region`, which may be null, for `memory`.
    Status check_region(const Region* region, Bytes memory) const {
        return region == nullptr ? Status() : RegionAccess::check(this, RegionAccess::state_of(region), memory);
    }

    [[nodiscard]] Devices& devices() const noexcept { return devices_; }

    /// A buffer of the program's, which may be on a device.
    [[nodiscard]] TypedBuffer typed(Bytes bytes, RegionState* region = nullptr,
                                    MemoryType said = MemoryType::unknown) const {
        TypedBuffer buffer = TypedBuffer::to_read(bytes, region);
        if (devices_.holds(bytes, said)) buffer.kind = MemoryKind::device;
        return buffer;
    }
    /// `copy_at` for any kind of memory. If the copy fails, so does the operation.
    void write(Op& op, const TypedBuffer& to, std::size_t offset, Bytes data) {
        to.is_on_device() ? write_to_device(op, to, offset, data) : copy_at(to, offset, data);
    }

    /// False while the event has not completed, and the operation is then retried. Otherwise it clears `event`, and
    /// passes on its failure. An operation that has failed does not wait.
    bool has_passed(Op& op, DeviceEvent& event);
    /// Starts an operation that waits in that way, and then ends as `then(its status)` says.
    void start_after(DeviceEvent event, const OpSpec& spec, std::function<Status(const Status&)> then = {});

    // Queues ---------------------------------------------------------------------------------------------------------

    /// Each has `Op::resume` called once, in a later turn or later in this one. They differ in how long the worker
    /// may sleep meanwhile: not at all, briefly because no event will say when to try again, or until any event.
    void schedule(Op& op) noexcept { ready_.push_back(op); }
    void retry(Op& op) noexcept { retrying_.push_back(op); }
    void watch(Op& op) noexcept { watching_.push_back(op); }

    static void suspend(Op& op) noexcept { LinkedList<Op, OpQueue>::remove(op); }

    void resume_ready() {
        while (!ready_.empty()) ready_.pop_front().resume();
    }
    void resume_retrying() {
        retrying_.drain([](Op& op) { op.resume(); });
    }
    void resume_watching() {
        watching_.drain([](Op& op) { op.resume(); });
    }

    [[nodiscard]] bool has_ready() const noexcept { return !ready_.empty() || has_orphans_; }
    [[nodiscard]] bool has_orphans() const noexcept { return has_orphans_; }
    [[nodiscard]] bool has_retrying() const noexcept { return !retrying_.empty(); }
    [[nodiscard]] bool has_watching() const noexcept { return !watching_.empty(); }

    // Cancel, timeouts and failure -----------------------------------------------------------------------------------

    /// Tries to end the tree that `part` belongs to, as `cancelled` or `timed_out`. True if its completions have been
    /// told, and its buffers are the program's again. If not, it still ends exactly once.
    bool abort(Op& part, Code why);
    bool cancel(const Request& request);

    /// Aborts the operations whose deadline has passed, and returns how many.
    std::size_t expire(Time now);
    [[nodiscard]] Time next_deadline() const noexcept { return deadlines_.empty() ? never : deadlines_.begin()->first; }
    /// How many deadlines have ever been set.
    [[nodiscard]] std::uint64_t deadlines_set() const noexcept { return deadlines_set_; }

    /// Ends every operation whose peer has failed, but for those whose buffer the provider still holds.
    void end_orphans();
    /// Ends every operation. The transport must have been shut down.
    void end_all(const Status& status);

    // Flush, quiescence and explain ----------------------------------------------------------------------------------

    /// From now on `is_flushed()` is false until the operations of `Scope::flush` that exist now have ended.
    void begin_flush() noexcept {
        ++flush_round_;
        flushing_ = to_flush_;
    }
    [[nodiscard]] bool is_flushed() const noexcept { return flushing_ == 0; }
    [[nodiscard]] bool has_any_to_flush() const noexcept { return to_flush_ != 0; }

    /// Whether quiescence must wait for any operation. Those with dynamic peers are no part of it.
    [[nodiscard]] bool keeps_job_busy() const noexcept { return to_quiesce_ != 0 || has_ready(); }

    void explain(Explanation& explanation);

private:
    struct Slot {
        // NOLINTNEXTLINE(modernize-use-equals-default, cppcoreguidelines-pro-type-member-init): that would zero it
        Slot() noexcept {}
        ~Slot() {
            if (op != nullptr) std::destroy_at(op);
        }
        Slot(const Slot&) = delete;
        Slot& operator=(const Slot&) = delete;

        std::uint64_t id = 0;
        Op* op = nullptr;
        alignas(void*) std::array<std::byte, footprint - 32> storage;
    };

    template <class T>
    static T* as(Slot* slot) noexcept {
        if (slot == nullptr) return nullptr;
        if constexpr (std::is_final_v<T>) {
            Op& op = *slot->op;
            return typeid(op) == typeid(T) ? static_cast<T*>(&op) : nullptr;  // several times faster than the cast
        } else {
            return dynamic_cast<T*>(slot->op);
        }
    }

    template <class T, class... Arguments>
    [[gnu::always_inline]] T& create(Arguments&&... arguments) {
        static_assert(sizeof(T) <= sizeof(Slot::storage) && alignof(T) <= alignof(Slot));
        Slot& slot = slots_.create();
        T* const op = ::new (slot.storage.data())
            T(std::forward<Arguments>(arguments)...);  // NOLINT(cppcoreguidelines-owning-memory)
        slot.op = op;
        op->id = slot.id;
        return *op;
    }
    /// Gives a new operation its place in its tree, its deadline and its charge.
    void enter(Op& op, const OpSpec& spec);
    /// Releases the buffer, calls `on_end`, tells the completion and destroys the operation.
    void end(Op& op);
    void release_buffer(Op& op);
    void write_to_device(Op& op, const TypedBuffer& to, std::size_t offset, Bytes data);
    void count(const Op& op, int change) noexcept;

    Backlog& backlog_;
    Callbacks& callbacks_;
    ErrorQueue& errors_;
    Devices& devices_;
    Pool<Slot> slots_;
    LinkedList<Op, OpQueue> ready_;
    LinkedList<Op, OpQueue> retrying_;
    LinkedList<Op, OpQueue> watching_;
    std::uint64_t ended_ = 0;
    bool has_orphans_ = false;  // an operation was started with a peer that had failed already

    std::pmr::unsynchronized_pool_resource deadline_nodes_;
    std::pmr::set<std::pair<Time, OpId>> deadlines_{&deadline_nodes_};
    std::uint64_t deadlines_set_ = 0;

    std::size_t to_quiesce_ = 0;
    std::size_t to_flush_ = 0;
    std::size_t flushing_ = 0;       // those of `to_flush_` that began before the latest flush
    std::uint32_t flush_round_ = 0;  // the flushes that have begun
};

}  // namespace weft::detail
