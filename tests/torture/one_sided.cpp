// Puts, gets and atomics. Operations that are not ordered use different memory, so no outcome depends on timing.

#include "support/atomic_model.hpp"
#include "torture/workload.hpp"

#include <utility>

namespace torture {
namespace {

constexpr weft::Message<void> notification_message{notification_id};
constexpr std::size_t word_size = sizeof(std::uint64_t);
constexpr std::size_t get_offsets = 64;

/// Offsets in a rank's region: a word that all add to, bytes that never change, and then an area for each user.
class Layout {
public:
    explicit Layout(const Plan& plan)
        : payload_((plan.largest_payload + word_size - 1) / word_size * word_size),
          log_size_(payload_ * std::min<std::size_t>(1 + plan.steps / 100, 8)) {}

    static constexpr std::size_t shared_word = 0;
    static constexpr std::size_t constant = word_size;
    [[nodiscard]] std::size_t constant_size() const { return payload_ + get_offsets; }

    [[nodiscard]] std::size_t area(std::size_t user) const {
        return constant + constant_size() + user * (4 * word_size + 2 * payload_ + log_size_);
    }
    /// Takes adds of 1, which may be given up.
    [[nodiscard]] std::size_t counter(std::size_t user, std::size_t origin) const {
        return area(user) + origin * word_size;
    }
    /// Takes every kind of atomic, none of which is given up.
    [[nodiscard]] std::size_t word(std::size_t user, std::size_t origin) const { return counter(user, 2 + origin); }
    /// Takes one put at a time, which its sender reads back.
    [[nodiscard]] std::size_t checked(std::size_t user) const { return counter(user, 4); }
    /// Takes puts that may be given up. Those may land in part, and at any time.
    [[nodiscard]] std::size_t unchecked(std::size_t user) const { return checked(user) + payload_; }
    /// Takes puts that are appended one after another, and which the target checks.
    [[nodiscard]] std::size_t log(std::size_t user) const { return unchecked(user) + payload_; }
    [[nodiscard]] std::size_t log_size() const { return log_size_; }

private:
    std::size_t payload_;
    std::size_t log_size_;
};

std::uint64_t append_key(std::uint32_t user, std::size_t offset) {
    return std::uint64_t{user} << 32U | offset;
}

}  // namespace

Workload::Regions Workload::expose_memory() {
    const Layout layout(plan_);
    exposed_.resize(layout.area(peers_.size()));
    test::fill(std::span(exposed_).subspan(Layout::constant, layout.constant_size()), rank_);
    const weft::Descriptor closed = worker_->register_memory(exposed_).descriptor();  // its destructor closes it
    *region_ = worker_->register_memory(exposed_);
    return {region_->descriptor(), closed};
}

void Workload::get(std::uint32_t from) {
    const Regions regions = *peers_[from].regions;
    if (random_.one_in(8)) {
        get_from_closed(regions.closed);
        return;
    }
    Operation& operation = operations_->make(some_size(random_, eager_limit_));
    const std::size_t start = random_.below(get_offsets);
    std::vector<weft::GetSegment> segments;
    for (const Segment& segment : scatter(operation.memory))
        segments.push_back({Layout::constant + start + segment.offset, segment.memory});
    operation.then = [this, segments, from, end = start + operation.memory.size()](const weft::Status& status) {
        if (status.failed()) return;
        const Memory expected = test::pattern(end, from);
        for (const auto& [offset, memory] : segments) {
            verdict_.require(
                memory.empty() || std::memcmp(memory.data(), &expected[offset - Layout::constant], memory.size()) == 0,
                "a get read the wrong data");
        }
    };
    operations_->post(operation, [&](const weft::Completion& completion) {
        const weft::GetOptions options{.completion = completion, .timeout = operation.timeout};
        if (operation.is_tried) return worker_->try_get(regions.open, segments, options);
        worker_->get(regions.open, segments, options);
        return weft::Status();
    });
}

// It may fail in the call, or later.
void Workload::get_from_closed(const weft::Descriptor& closed) {
    Operation& operation = operations_->make(some_size(random_), false);
    operation.is_tried = true;
    operation.may_end_with = {weft::Code::bad_region};
    operation.then = [this](const weft::Status& status) {
        verdict_.require(status.failed(), "a get read a region that was closed");
    };
    operations_->post(operation, [&](const weft::Completion& completion) {
        return worker_->try_get(closed, 0, operation.memory, {.completion = completion});
    });
}

bool Workload::post_put(Operation& operation, std::uint32_t to, std::size_t offset, bool ends_remotely,
                        const std::optional<weft::Notification>& notify) {
    const weft::Descriptor target = peers_[to].regions->open;
    std::vector<weft::PutSegment> segments;
    for (const Segment& segment : scatter(operation.memory))
        segments.push_back({offset + segment.offset, segment.memory});
    if (random_.one_in(2)) std::ranges::reverse(segments);
    return operations_->post(operation, [&](const weft::Completion& completion) {
        weft::PutOptions options{.notify = notify, .timeout = operation.timeout};
        (ends_remotely ? options.remote_completion : options.completion) = completion;
        if (operation.is_tried) return worker_->try_put(target, segments, options);
        worker_->put(target, segments, options);
        return weft::Status();
    });
}

void Workload::put(std::uint32_t to) {
    if (random_.one_in(3) && append(to)) return;
    const Layout layout(plan_);
    PeerModel& peer = peers_[to];
    Operation& operation = operations_->make(some_size(random_, eager_limit_));
    const std::uint64_t key = random_();
    test::fill(operation.memory, key);
    if (!operation.is_sure() || std::exchange(peer.is_putting, true)) {
        post_put(operation, to, layout.unchecked(rank_), random_.one_in(2));
        return;
    }
    const std::size_t offset = layout.checked(rank_);
    operation.then = [this, &peer, key, offset, size = operation.memory.size()](const weft::Status& status) {
        if (status.failed()) return;
        const auto copy = std::make_shared<Memory>(size);
        const auto compare = [this, &peer, key, copy](const weft::Status& outcome) {
            const ModelLock::Callback held(lock_);
            verdict_.require(outcome.failed() || test::matches(*copy, key),
                             "a put had ended, and its data was not there");
            peer.is_putting = false;
        };
        peer.is_putting = worker_->try_get(peer.regions->open, offset, *copy, {compare}).accepted();
    };
    if (!post_put(operation, to, offset, true)) peer.is_putting = false;
}

// It follows from the offset, so the target knows it too. It is 0 where the log is full.
std::size_t Workload::size_of_append(std::size_t offset) const {
    Random random(plan_.seed + offset);
    return std::min(some_size(random), Layout(plan_).log_size() - offset);
}

bool Workload::has_append(std::uint32_t user, std::size_t offset) const {
    const Layout layout(plan_);
    return offset < layout.log_size() &&
           test::matches(weft::Bytes(exposed_).subspan(layout.log(user) + offset, size_of_append(offset)),
                         append_key(user, offset));
}

// A put with no remote completion. The target finds its data when it is notified, and when the job is quiet.
bool Workload::append(std::uint32_t to) {
    PeerModel& peer = peers_[to];
    const std::size_t offset = peer.appended;
    const std::size_t size = size_of_append(offset);
    if (size == 0 || std::exchange(peer.is_appending, true)) return false;
    Operation& operation = operations_->make(size, false);
    operation.has_completion = random_.one_in(2);
    test::fill(operation.memory, append_key(rank_, offset));
    std::optional<weft::Notification> notify;
    if (random_.one_in(2)) notify = {notification_message, static_cast<std::uint32_t>(offset), &group(some_scope(to))};
    if (post_put(operation, to, Layout(plan_).log(rank_) + offset, false, notify)) {
        peer.appended += size;
        balance_[appended_bytes] += size;
        balance_[notifications] += notify ? 1U : 0U;
    }
    peer.is_appending = false;
    return true;
}

void Workload::listen_for_notifications(Scope scope) {
    group(scope).on(notification_message, [this](const weft::Delivery& delivery) {
        const ModelLock::Callback held(lock_);
        --balance_[notifications];
        verdict_.require(has_append(delivery.source().rank().value(), delivery.immediate().value_or(UINT32_MAX)),
                         "a put's notification came before its data");
    });
}

void Workload::atomic(std::uint32_t to) {
    enum class Use : std::uint8_t { counter, own_word, shared_word };
    const auto use = static_cast<Use>(random_.below(3));
    const weft::Descriptor target = peers_[to].regions->open;
    Atomics& model = peers_[to].atomics[origin()];
    Operation& operation = operations_->make(word_size, use == Use::counter);
    operation.has_completion = use == Use::counter || !random_.one_in(3);
    auto* const previous =
        operation.has_completion ? reinterpret_cast<std::uint64_t*>(operation.memory.data()) : nullptr;

    std::size_t offset = Layout::shared_word;
    weft::Atomic<std::uint64_t> change{weft::AtomicOp::add, random_()};
    if (use == Use::counter) {
        offset = Layout(plan_).counter(rank_, origin());
        change.operand = 1;
        operation.then = [this, &model, previous, least = model.adds_done,
                          most = model.adds_posted](const weft::Status& status) {
            if (status.failed()) return;
            verdict_.require(*previous >= least && *previous <= most, "an atomic was lost or applied twice");
            ++model.adds_done;
        };
    } else if (use == Use::own_word) {
        offset = Layout(plan_).word(rank_, origin());
        change.op = static_cast<weft::AtomicOp>(random_.below(8));
        change.expected = model.value + random_.below(2);
        operation.then = [this, previous, expected = model.value](const weft::Status& status) {
            verdict_.require(status.failed() || previous == nullptr || *previous == expected,
                             "an atomic found the wrong value");
        };
    }
    const bool accepted = operations_->post(operation, [&](const weft::Completion& completion) {
        const weft::AtomicOptions<std::uint64_t> options{previous, completion, operation.timeout};
        if (operation.is_tried) return worker_->try_atomic(target, offset, change, options);
        if (operation.has_completion) {
            worker_->atomic(target, offset, change, options);
        } else {
            worker_->atomic(target, offset, change);
        }
        return weft::Status();
    });
    if (!accepted) return;
    switch (use) {
        case Use::counter: ++model.adds_posted; break;
        case Use::shared_word: balance_[shared_adds] += change.operand; break;
        case Use::own_word:
            balance_[own_words] -= model.value;
            model.value = test::after_atomic(model.value, change);
            balance_[own_words] += model.value;
    }
}

// Once the job is quiet.
void Workload::check_exposed_memory() {
    const Layout layout(plan_);
    const weft::Bytes memory = exposed_;
    const auto word_at = [&](std::size_t offset) {
        std::uint64_t word = 0;
        std::memcpy(&word, &memory[offset], word_size);
        return word;
    };
    balance_[shared_adds] -= word_at(Layout::shared_word);
    verdict_.require(test::matches(memory.subspan(Layout::constant, layout.constant_size()), rank_),
                     "memory changed that nothing was put to");
    for (std::uint32_t user = 0; user < peers_.size(); ++user) {
        balance_[own_words] -= word_at(layout.word(user, program)) + word_at(layout.word(user, handler));
        std::size_t end = 0;
        while (has_append(user, end)) end += size_of_append(end);
        balance_[appended_bytes] -= end;
        const weft::Bytes rest = memory.subspan(layout.log(user) + end, layout.log_size() - end);
        verdict_.require(is_filled_with(rest, std::byte{0}), "a put was damaged, or wrote beyond its end");
    }
}

}  // namespace torture
