#include "engine/core/ops.hpp"

#include "base/text.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

/// Visits the children first. `visit` must not end an operation.
template <class Visit>
void for_each_in_tree(Op& op, const Visit& visit) {  // NOLINT(misc-no-recursion): a tree has at most four levels
    for (Op& child : op.children) for_each_in_tree(child, visit);
    visit(op);
}

class EventWait final : public Op {
public:
    EventWait(Ops& ops, DeviceEvent event, std::function<Status(const Status&)> then) noexcept
        : ops_(ops), event_(event), then_(std::move(then)) {}

    [[nodiscard]] std::string describe() const override {
        return parent != nullptr ? Op::describe() : "an operation that waits for an event of the GPU";
    }
    void explain(Explanation& explanation) const override { explanation.note(describe(), " has not begun"); }

    void resume() override {
        if (parent != nullptr) fail(parent->failure);
        if (ops_.has_passed(*this, event_)) ops_.finish(*this, then_ ? then_(failure) : Status());
    }

private:
    Ops& ops_;
    DeviceEvent event_;
    std::function<Status(const Status&)> then_;
};

}  // namespace

void Op::explain(Explanation& explanation) const {
    if (peer == nullptr) return;
    const std::string waiting = concat(describe(), " has no answer");
    if (aborted) {
        explanation.note(waiting, ", though its operation has ended");
    } else {
        explanation.wait_on(*peer, waiting);
    }
}

Status Op::on_refusal(const Status& reason) {  // NOLINT(misc-no-recursion): up the tree
    return parent != nullptr ? parent->on_refusal(reason) : reason;
}

// Deregistering must be over before the program hears that the buffer is its own again, and so must a device's copies.
void Ops::release_buffer(Op& op) {
    if (op.failed()) devices_.wait_for_copies();
    op.registration.reset();
    op.buffer.kind = MemoryKind::none;
    RegionState* const region = std::exchange(op.buffer.region, nullptr);
    if (region == nullptr) return;
    --region->uses;
    if (region->on_use_ended) region->on_use_ended();
}

void Ops::write_to_device(Op& op, const TypedBuffer& to, std::size_t offset, Bytes data) {
    if (offset < to.size) op.fail(devices_.copy(to.data + offset, data.first(std::min(data.size(), to.size - offset))));
}

// Events are polled. A stream of weft's that waited for one could hold up the copies of other operations.
bool Ops::has_passed(Op& op, DeviceEvent& event) {
    if (event == nullptr) return true;
    const Status status = op.failed() ? Status() : devices_.query(event);
    if (status.pending()) {
        retry(op);
        return false;
    }
    event = nullptr;
    op.fail(status);
    return true;
}

void Ops::start_after(DeviceEvent event, const OpSpec& spec, std::function<Status(const Status&)> then) {
    schedule(start<EventWait>(spec, *this, event, std::move(then)));
}

void Ops::enter(Op& op, const OpSpec& spec) {
    op.peer = spec.peer;
    op.parent = spec.parent;
    op.buffer = spec.buffer;
    op.scope_ = spec.scope;
    op.reports_failure_ = spec.reports_failure;
    op.flush_round_ = flush_round_;
    op.charge_ = spec.charge;
    count(op, 1);
    if (op.buffer.region != nullptr) ++op.buffer.region->uses;
    if (op.charge_ != 0) backlog_.charge_operation(*op.peer, op.charge_);
    if (op.peer != nullptr && op.peer->failed()) has_orphans_ = true;
    if (op.parent != nullptr) {
        op.parent->children.push_back(op);
        op.deadline_ = op.parent->deadline_;
        op.failure = op.parent->failure;
    } else if (spec.deadline != never) {
        op.deadline_ = spec.deadline;
        deadlines_.emplace(op.deadline_, op.id);
        ++deadlines_set_;
    }
    if (spec.completion != nullptr) follow(op, *spec.completion);
}

// `change` is 1 or -1. Unsigned arithmetic wraps around, which makes the latter a decrement.
void Ops::count(const Op& op, int change) noexcept {
    if (op.peer != nullptr) op.peer->ops[static_cast<std::size_t>(op.scope_)] += static_cast<std::uint32_t>(change);
    if (op.scope_ < Scope::quiesce) return;
    const auto step = static_cast<std::size_t>(change);
    if (op.peer == nullptr || !op.peer->is_dynamic()) to_quiesce_ += step;
    if (op.scope_ != Scope::flush) return;
    to_flush_ += step;
    if (op.flush_round_ != flush_round_) flushing_ += step;
}

void Ops::finish(Op& op, const Status& status) {
    op.fail(status);
    op.finished = true;
    LinkedList<Op, OpQueue>::remove(op);
    for (Op* next = &op; next != nullptr && next->finished && next->children.empty();) {
        end(*std::exchange(next, next->parent));
    }
}

void Ops::finish_after_callbacks(OpId id, const Status& status) {
    const auto finish_now = [this, id](const Status& outcome) {
        const std::scoped_lock lock(callbacks_.lock());
        if (Op* const op = find<Op>(id)) finish(*op, outcome);
    };
    callbacks_.push(finish_now, status);
}

void Ops::end(Op& op) {
    release_buffer(op);
    op.on_end();
    if (op.has_succeeded) op.failure = {};
    if (!op.notifier_.notify(op.failure, callbacks_, op.weight) && op.reports_failure_ && op.failed() && !op.aborted) {
        errors_.report(op.failure);
    }
    count(op, -1);
    ++ended_;
    if (op.charge_ != 0) backlog_.refund_operation(*op.peer, op.charge_);
    Op* const parent = op.parent;
    if (parent != nullptr) {
        parent->fail(op.failure);
    } else if (op.has_deadline()) {
        deadlines_.erase({op.deadline_, op.id});
    }
    slots_.destroy(slots_.get(op.id));
    if (parent != nullptr) parent->on_child_end();
}

bool Ops::abort(Op& part, Code why) {
    Op* root = &part;
    while (root->parent != nullptr) root = root->parent;
    if (root->aborted || !root->can_abort(why)) return false;
    if (root->has_succeeded) return root->notifier_.notify({}, callbacks_);
    const Status status = failure(why, root->describe(), why == Code::timed_out ? " timed out" : " was cancelled");

    Op::Holder holder = Op::Holder::nobody;
    for_each_in_tree(*root, [&](const Op& op) { holder = std::max(holder, op.holder()); });
    // A peer that can read the buffer may yet take all of it, and the operation has then succeeded.
    if (holder != Op::Holder::peer) for_each_in_tree(*root, [&](Op& op) { op.fail(status); });
    if (holder == Op::Holder::nobody) {
        for_each_in_tree(*root, [&](Op& op) {
            op.on_release();
            release_buffer(op);
            op.aborted = true;
            op.notifier_.notify(status, callbacks_);
        });
    }
    root->on_abort(status);
    return holder == Op::Holder::nobody;
}

bool Ops::cancel(const Request& request) {
    if (!request.status().pending()) return false;
    const OperationId operation = Notifier::operation_of(request);
    if (operation.worker != nullptr && operation.worker != this) {
        fail(Code::invalid_argument, "the request follows an operation of another worker");
    }
    Op* const op = find<Op>(operation.id);
    return op != nullptr && abort(*op, Code::cancelled);
}

std::size_t Ops::expire(Time now) {
    std::size_t expired = 0;
    for (; next_deadline() <= now; ++expired) {
        abort(*find<Op>(deadlines_.extract(deadlines_.begin()).value().second), Code::timed_out);
    }
    return expired;
}

// All are marked before any ends, so that the end of one does not start more work for another.
void Ops::end_orphans() {
    has_orphans_ = false;
    const auto is_orphan = [](const Op& op) { return op.peer != nullptr && op.peer->failed() && !op.survives_peer; };
    for_each<Op>([&](Op& op) {
        if (is_orphan(op)) op.fail(op.peer->failure);
    });
    for_each<Op>([&](Op& op) {
        if (!is_orphan(op) || op.holder() == Op::Holder::provider) return;
        op.on_release();
        finish(op, op.peer->failure);
    });
}

void Ops::end_all(const Status& status) {
    for_each<Op>([&](Op& op) { op.fail(status); });
    while (!slots_.empty()) for_each<Op>([&](Op& op) { finish(op, status); });
    has_orphans_ = false;
}

void Ops::explain(Explanation& explanation) {
    for_each<Op>([&](const Op& op) {
        if (op.parent == nullptr) op.explain(explanation);
    });
}

}  // namespace weft::detail
