#pragma once

#include "base/linked_list.hpp"
#include "engine/core/backlog.hpp"
#include "engine/core/completion.hpp"
#include "engine/core/explanation.hpp"
#include "engine/core/peer_state.hpp"
#include "engine/core/typed_buffer.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace weft::detail {

class Op;

/// Never 0, and never used twice by a worker, so a peer or a request may name an operation that has long ended.
using OpId = std::uint64_t;

inline constexpr Time never = Time::max();

/// The arguments of `Ops::start`.
struct OpSpec {
    PeerState* peer = nullptr;  // whose failure ends the operation
    Op* parent = nullptr;
    const Completion* completion = nullptr;
    Time deadline = never;  // ignored if there is a parent, whose deadline applies
    Scope scope = Scope::none;
    std::size_t charge = 0;  // to the peer's share of the backlog, until the operation ends
    TypedBuffer buffer = {};
    bool reports_failure = false;  // nobody follows the operation, so a failure is an error of the worker
};

/// What every call that posts an operation passes down with it. It is named `call` after that, and is no remote call.
struct Post {
    /// Whether the caller will learn when the operation ends. If not, it needs its memory back at once.
    [[nodiscard]] bool is_followed() const noexcept { return parent != nullptr || Notifier::wanted(completion); }

    /// Whether its callback may post the next operation, and so on without end. A callback cannot wait for room, so it
    /// must not run while the operation is queued beyond what the program could have sent.
    [[nodiscard]] bool may_chain() const noexcept {
        return origin == Origin::handler && Notifier::footprint(completion) != 0;
    }

    [[nodiscard]] OpSpec spec(PeerState* peer, Scope scope, std::size_t charge = 0) const noexcept {
        return {peer, parent, &completion, is_followed() ? deadline : never, scope, charge};
    }

    const Completion& completion;
    Origin origin = Origin::program;
    Time deadline = never;
    // These two are set for a send that asks for its timestamps: see TimedSends.
    Op* parent = nullptr;
    OpId timed_frame = 0;
};

/// The tags of the two lists that every operation can be in.
struct OpSiblings;
struct OpQueue;

/// Anything that a worker has begun and not finished: a posted receive, a call, an RMA read, a collective. A small send
/// that is copied into a frame needs none, unless it must wait for that frame to leave: see `Departures`.
///
/// Operations form trees. A receive that has matched a large message has a child that fetches the data, and that child
/// has one for each RMA read. An operation ends once `Ops::finish` has been called for it and all of its children have
/// ended. It fails if any of them does. Cancel, timeouts, peer failure, flush and explain are written once, in `Ops`,
/// against this class; a kind of operation overrides only the hooks that it needs.
class Op : public ListNode<OpSiblings>, public ListNode<OpQueue> {
public:
    /// Who may still use the buffer, whatever this worker does.
    enum class Holder : std::uint8_t {
        nobody,
        provider,  // until an RMA of this worker's has ended
        peer,      // which may read it by RMA until it sends FIN
    };

    Op() noexcept = default;
    virtual ~Op() = default;

    /// The operation as the subject of a sentence, such as "a call to handler 3 of rank 1".
    [[nodiscard]] virtual std::string describe() const {  // NOLINT(misc-no-recursion): the trees are shallow
        return parent != nullptr ? parent->describe() : "an operation";
    }
    /// Says what the operation is waiting for. Only operations with no parent are asked.
    virtual void explain(Explanation& explanation) const;

    /// Continues an operation that was queued by `Ops::schedule`, `retry` or `watch`.
    virtual void resume() {}

    /// Whether cancel, or with `Code::timed_out` the deadline, may end it now.
    [[nodiscard]] virtual bool can_abort(Code /*why*/) const noexcept { return true; }
    /// Asks the root of a tree to stop, perhaps more than once. While a peer holds its buffer it has not failed yet,
    /// and may still succeed. It may call `Ops::finish` for itself.
    virtual void on_abort(const Status& /*status*/) {}
    [[nodiscard]] virtual Holder holder() const noexcept { return Holder::nobody; }
    /// Called before the buffer is taken away early, by an abort or a peer's failure.
    virtual void on_release() {}

    /// The failure to report when the peer declines the operation's data, or withdraws its own, for `reason`.
    virtual Status on_refusal(const Status& reason);
    /// Called after a child has ended and passed on any failure. It may set `finished`, but must not call
    /// `Ops::finish`.
    virtual void on_child_end() {}
    /// Called last, before the completion is told. It may change `failure`.
    virtual void on_end() {}

    [[nodiscard]] bool failed() const noexcept { return failure.failed(); }
    [[nodiscard]] Scope scope() const noexcept { return scope_; }
    [[nodiscard]] bool has_deadline() const noexcept { return deadline_ != never; }
    [[nodiscard]] bool reports_to(const Completion& counter) const noexcept { return notifier_.counts_on(counter); }
    void fail(const Status& status) {
        if (!failed() && status.failed()) failure = status;
    }

    OpId id = 0;
    PeerState* peer = nullptr;
    Op* parent = nullptr;
    LinkedList<Op, OpSiblings> children;
    Status failure;  // the first
    TypedBuffer buffer;
    std::unique_ptr<Registration> registration;  // of the buffer, if the operation made one
    std::uint32_t weight = 1;                    // how many operations it counts as, on a counter
    bool finished = false;                       // its own part is over, and only its children keep it from ending
    bool survives_peer = false;                  // all that it needs from its peer comes through its children
    bool is_plain = false;                       // see `Ops::start_plain`
    bool has_succeeded = false;                  // and only holds back its callback: see `Post::may_chain`
    bool aborted = false;  // its completion has been told early; it stays until its peer has answered

private:
    friend class Ops;

    Scope scope_ = Scope::none;
    bool reports_failure_ = false;
    std::uint32_t flush_round_ = 0;  // that of `Ops`, when this operation began
    Time deadline_ = never;
    std::size_t charge_ = 0;
    Notifier notifier_;
};

}  // namespace weft::detail
