#include "support/collective_checks.hpp"
#include "support/mixed_plan.hpp"

#include <deque>

namespace test::mixed_model {

using weft::Bytes;
using weft::Code;
using weft::Delivery;
using weft::Peer;
using weft::Rank;
using weft::Status;

namespace {

constexpr weft::Message<Bytes> message{1};
constexpr weft::Call<Bytes, std::uint64_t> question{2};
constexpr weft::Message<void> landed{3};
constexpr weft::Message<void> poke{4};

/// One rank's part in one plan.
class Round {
public:
    Round(Member& me, weft::Group* subgroup, const Plan& plan, std::vector<weft::Descriptor> stale)
        : me_(me),
          groups_{&me.worker, subgroup},
          plan_(plan),
          slots_(plan.operations.size()),
          window_(me, plan.region_sizes[me.rank]),
          stale_(std::move(stale)) {
        std::fill_n(window_.memory.begin(), Plan::constant_start, std::byte{0});
        for (const Operation& op : plan.operations) {
            if (op.is_collective() ? !op.in_subgroup || subgroup != nullptr : op.source == me.rank)
                queue_for(op).push_back(&op);
            if (op.kind <= Kind::call && op.target == me.rank) due_[op.stream()].push_back(&op);
        }
        for (weft::Group* const group : groups_) {
            if (group != nullptr) add_handlers(*group);
        }
        me.worker.barrier();
    }

    /// Returns the descriptors of the regions, which are closed by then.
    std::vector<weft::Descriptor> run(std::mt19937_64& random) {
        while (!by_program_.empty() || !receives_.empty()) {
            auto& queue =
                random() % (by_program_.size() + receives_.size()) < receives_.size() ? receives_ : by_program_;
            const Operation& op = *queue.front();
            queue.pop_front();
            if (random() % 3 != 0 || !post_plainly(op)) persist(me_, [&] { return post(op); }).throw_if_failed();
            if (random() % 8 == 0) me_.worker.progress();
        }
        me_.until([&] { return post_for_handler(SIZE_MAX) && ended_ == posted_; });
        me_.worker.quiesce();
        window_.region.close();
        check_outcome();
        for (weft::Group* const group : groups_) {
            for (weft::HandlerId id = message.id; group != nullptr && id <= poke.id; ++id)
                group->off(weft::Message<>{id});
        }
        return window_.all;
    }

private:
    struct Slot {
        Memory bytes;
        Words words;
        std::optional<Exchange> exchange;
        weft::Envelope envelope;
        std::uint64_t value = 0;
        int ended = 0;
        int notified = 0;
    };

    std::deque<const Operation*>& queue_for(const Operation& op) {
        if (op.kind >= Kind::receive && !op.is_collective()) return receives_;
        return op.from_handler ? by_handlers_ : by_program_;
    }

    // A call has no immediate, so its argument starts with its number.
    void add_handlers(weft::Group& group) {
        const auto take = [this, &group](Peer source, std::uint32_t number) -> const Operation& {
            const Operation& op = plan_.operations.at(number);
            auto& due = due_[op.stream()];
            EXPECT(source == Peer(Rank(op.source)) && &group == &group_of(op) && !due.empty());
            EXPECT_EQ(number, due.front()->number);
            due.pop_front();
            return op;
        };
        group.on(message, [take](const Delivery& delivery, Bytes payload) {
            const Operation& op = take(delivery, delivery.immediate().value());
            Memory whole(payload.begin(), payload.end());
            for (const Bytes buffer : delivery.buffers()) whole.insert(whole.end(), buffer.begin(), buffer.end());
            EXPECT(whole.size() == op.size && matches(whole, op.number));
        });
        group.on(question, [take](Peer source, Bytes argument) {
            const Operation& op = take(source, *reinterpret_cast<const std::uint32_t*>(argument.data()));
            EXPECT(argument.size() == op.size + 4 && matches(argument.subspan(4), op.number));
            return pattern_word(op.number, 1);
        });
        group.on(landed, [this, &group](const Delivery& delivery) {
            const Operation& op = plan_.operations.at(delivery.immediate().value());
            EXPECT(&group == &group_of(op) && matches(Bytes(window_.memory).subspan(op.offset, op.size), op.number));
            ++slots_[op.number].notified;
        });
        group.on(poke, [this](Peer /*source*/) { post_for_handler(4); });
    }

    // False if some are left.
    bool post_for_handler(std::size_t most) {
        for (; most != 0 && !by_handlers_.empty(); --most, by_handlers_.pop_front()) {
            const Status status = post(*by_handlers_.front());
            status.throw_if_failed();
            if (status.retry()) break;
        }
        return by_handlers_.empty();
    }

    [[nodiscard]] weft::Group& group_of(const Operation& op) const { return *groups_[op.in_subgroup ? 1 : 0]; }

    weft::Callback completion_of(const Operation& op) {
        return [this, &op](const Status& status) {
            if (op.kind == Kind::repost && status.code() == Code::cancelled) return;
            EXPECT_EQ(++slots_[op.number].ended, 1);
            try {
                check_end(op, slots_[op.number], status);
            } catch (const std::exception& error) {
                throw std::logic_error(weft::detail::concat("operation ", op.number, " of kind ",
                                                            static_cast<int>(op.kind), " ended as ", text_of(status),
                                                            ": ", error.what()));
            }
            ++ended_;
        };
    }

    // With no completion, for the kinds whose outcome shows at the target. False for the others.
    bool post_plainly(const Operation& op) {
        const Memory bytes = pattern(op.size, op.number);
        const weft::Descriptor& remote = window_.all[op.target];
        switch (op.kind) {
            case Kind::message: group_of(op).send(Rank(op.target), message, bytes, {op.number}); return true;
            case Kind::put: me_.worker.put(remote, op.offset, bytes); return true;
            case Kind::atomic:
            case Kind::shared_add: me_.worker.atomic(remote, op.offset, op.change); return true;
            default: return false;
        }
    }

    Status post(const Operation& op) {
        ++posted_;
        Status status;
        if (op.is_collective()) {
            post_collective(op, slots_[op.number]);
        } else if (op.kind >= Kind::receive) {
            post_receive(op, slots_[op.number]);
        } else {
            status = try_post(op, slots_[op.number]);
        }
        if (status.accepted()) return status;
        if (op.kind != Kind::stale_get || status.retry()) {
            --posted_;
            return status;
        }
        completion_of(op)(status);  // it may fail in the call, or later
        return {};
    }

    Status try_post(const Operation& op, Slot& slot) {
        weft::Group& group = group_of(op);
        const Rank to(op.target);
        const weft::Descriptor& remote = window_.all[op.target];
        const weft::Completion done = completion_of(op);
        slot.bytes = pattern(op.size, op.number);
        const std::span<std::byte> bytes = slot.bytes;
        const std::size_t cut = std::min<std::size_t>(op.size / 3, 900);
        switch (op.kind) {
            case Kind::message: return group.try_send(to, message, bytes, {op.number, done});
            case Kind::buffers: {
                const std::array<weft::Buffer, 2> buffers{{{bytes.subspan(cut, cut)}, {bytes.subspan(2 * cut)}}};
                return group.try_send(to, message, bytes.first(cut), {op.number, done, nullptr, buffers});
            }
            case Kind::call: {
                const Bytes number = std::as_bytes(std::span(&op.number, 1));
                slot.bytes.insert(slot.bytes.begin(), number.begin(), number.end());
                return group.try_call(to, question, slot.bytes, {&slot.value, done});
            }
            case Kind::tagged: return group.try_send(to, op.tag, bytes, {op.number, done});
            case Kind::put: return me_.worker.try_put(remote, op.offset, bytes, {.remote_completion = done});
            case Kind::notified_put: {
                const std::array<weft::PutSegment, 2> parts{
                    {{op.offset + cut, bytes.subspan(cut)}, {op.offset, bytes.first(cut)}}};
                return me_.worker.try_put(remote, parts, {.completion = done, .notify = {{landed, op.number, &group}}});
            }
            case Kind::get: return me_.worker.try_get(remote, op.offset, bytes, {done});
            case Kind::stale_get: return me_.worker.try_get(stale_[op.target], 0, bytes, {done});
            case Kind::atomic: return me_.worker.try_atomic(remote, op.offset, op.change, {&slot.value, done});
            case Kind::shared_add: return me_.worker.try_atomic(remote, op.offset, op.change, {.completion = done});
            default: return group.try_send(to, poke, {.completion = done});
        }
    }

    void post_receive(const Operation& op, Slot& slot) {
        weft::Group& group = group_of(op);
        slot.bytes.resize(op.size);
        const weft::ReceiveOptions options{&slot.envelope, completion_of(op)};
        const auto claim = op.kind == Kind::claim || op.kind == Kind::discard ? group.claim(op.match) : std::nullopt;
        if (!claim) {
            const weft::Ticket ticket = group.post_receive(op.match, slot.bytes, options);
            if (op.kind == Kind::repost && group.cancel(ticket)) group.post_receive(op.match, slot.bytes, options);
        } else if (op.kind == Kind::claim) {
            group.post_receive(*claim, slot.bytes, options);
        } else {
            EXPECT_EQ(claim->envelope.immediate.value(), op.expected);
            group.discard(*claim);
            ++ended_;
        }
    }

    void post_collective(const Operation& op, Slot& slot) {
        weft::Group& group = group_of(op);
        const weft::CollectiveOptions options{completion_of(op)};
        const std::size_t each = op.size / group.size();
        if (op.kind == Kind::barrier) {
            group.barrier(options);
        } else if (op.kind == Kind::broadcast) {
            slot.bytes = pattern(op.size, me_.rank);
            group.broadcast(Rank(op.source), slot.bytes, options);
        } else if (op.kind == Kind::allreduce) {
            slot.words = words_of(group.index(), op.size);
            group.allreduce(weft::Reduce::bit_xor, slot.words, slot.words, options);
        } else if (op.kind == Kind::allgather) {
            slot.bytes.resize(each * group.size());
            const auto mine = std::span(slot.bytes).subspan(each * group.index(), each);
            std::copy_n(pattern(op.size, op.number).data() + each * group.index(), each, mine.begin());
            group.allgather(mine, slot.bytes, options);
        } else {
            slot.exchange.emplace(group, Sizes{op.size, op.size % 300});
            group.alltoall(slot.exchange->to, slot.exchange->from, options);
        }
    }

    void check_end(const Operation& op, Slot& slot, const Status& status) const {
        if (op.kind >= Kind::receive && !op.is_collective()) {
            const Operation& sent = plan_.operations[op.expected];
            EXPECT_EQ(slot.envelope.immediate.value(), sent.number);
            EXPECT(slot.envelope.source == Peer(Rank(sent.source)) && slot.envelope.tag == sent.tag);
            EXPECT(slot.envelope.size == sent.size &&
                   status.code() == (op.size < sent.size ? Code::truncated : Code::done));
            EXPECT(matches(Bytes(slot.bytes).first(std::min(op.size, sent.size)), sent.number));
            return;
        }
        EXPECT(status.code() == (op.kind == Kind::stale_get ? Code::bad_region : Code::done));
        switch (op.kind) {
            case Kind::call: EXPECT_EQ(slot.value, pattern_word(op.number, 1)); break;
            case Kind::atomic: EXPECT_EQ(slot.value, op.expected); break;
            case Kind::get:
                EXPECT(same(slot.bytes, Bytes(pattern(op.offset + op.size, op.target)).last(op.size)));
                break;
            case Kind::broadcast: EXPECT(matches(slot.bytes, op.source)); break;
            case Kind::alltoall: slot.exchange->check(); break;
            case Kind::allreduce:
                for (std::size_t i = 0; i < slot.words.size(); ++i) {
                    for (std::uint32_t index = 0; index < group_of(op).size(); ++index)
                        slot.words[i] ^= pattern_word(index, 8 * i);
                    EXPECT_EQ(slot.words[i], 0);
                }
                break;
            default: EXPECT(matches(slot.bytes, op.number));
        }
        fill(slot.bytes, 0);  // the buffer is ours again
    }

    void check_outcome() const {
        Memory expected = pattern(window_.memory.size(), me_.rank);
        std::memcpy(expected.data(), plan_.words[me_.rank].data(), Plan::constant_start);
        for (const Operation& op : plan_.operations) {
            if (op.target != me_.rank || (op.kind != Kind::put && op.kind != Kind::notified_put)) continue;
            fill(std::span(expected).subspan(op.offset, op.size), op.number);
            EXPECT_EQ(slots_[op.number].notified, op.kind == Kind::notified_put ? 1 : 0);
        }
        EXPECT(same(window_.memory, expected));
        for (const auto& [stream, due] : due_) EXPECT(due.empty());
        EXPECT(ended_ == posted_ && me_.worker.statistics().tagged_held == 0);
    }

    Member& me_;
    std::array<weft::Group*, 2> groups_;
    const Plan& plan_;
    std::vector<Slot> slots_;
    Window window_;
    std::vector<weft::Descriptor> stale_;
    std::deque<const Operation*> by_program_;
    std::deque<const Operation*> by_handlers_;
    std::deque<const Operation*> receives_;
    std::map<std::uint32_t, std::deque<const Operation*>> due_;  // messages and calls to this rank, by stream
    std::atomic<std::size_t> posted_ = 0;
    std::atomic<std::size_t> ended_ = 0;
};

void play(Member& me, std::uint64_t seed) {
    const auto subgroup = me.worker.split(me.rank == 0 ? std::nullopt : std::optional(0U), -std::int64_t{me.rank});
    std::vector<weft::Descriptor> stale = Window(me, Plan::constant_size).all;
    std::mt19937_64 random(seed + me.rank);
    for (std::uint64_t number = 0; number < 4; ++number) {
        const Plan plan(4 * seed + number, me.size, me.worker.eager_limit(me.next), 500);
        stale = Round(me, subgroup.get(), plan, stale).run(random);
    }
}

}  // namespace

TEST_CASE("a random mixture of all operations comes out as a simple model says") {
    const std::vector<Variant> variants = all_variants();
    const std::uint64_t jobs = target().provider == "sim" ? variants.size() : 2;
    for (std::uint64_t seed = target().seed * jobs; seed < (target().seed + 1) * jobs; ++seed) {
        Variant variant = variants[seed % variants.size()];
        variant.name += " and seed " + std::to_string(seed);
        const auto ranks = static_cast<std::uint32_t>(3 + (seed + target().seed) % 2);
        run_steps(ranks, {variant}, {[seed](Member& me) { play(me, seed); }});
    }
}

}  // namespace test::mixed_model
