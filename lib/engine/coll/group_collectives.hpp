#pragma once

#include "engine/channel/control.hpp"
#include "engine/coll/aborts.hpp"
#include "engine/coll/early_steps.hpp"
#include "engine/coll/host_copies.hpp"
#include "engine/coll/schedule.hpp"
#include "engine/coll/shared_segments.hpp"
#include "engine/core/ops.hpp"
#include "engine/rendezvous/rendezvous.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace weft::detail {

/// What a worker has sent and what it has handled, of everything that can give an idle worker something to do.
using Totals = std::array<std::uint64_t, 2>;

/// Gives the worker's totals with the members of a group if it has nothing unfinished with them, and otherwise nothing.
using IdleTotals = std::function<std::optional<Totals>(const RankMap& group)>;

/// Runs one group's collectives, one after another in the order posted.
///
/// Each step carries its call's number and signature, so a member that has made another call finds that out as soon as
/// it gets a step, and fails the call everywhere. Two members may also just wait for each other, so one that has waited
/// long sends its signature by itself, as a probe.
///
/// Quiescence is an allreduce of the `Totals`, repeated. A worker adds its own only while it is idle, so two rounds in
/// a row with equal and unchanged sums mean that nothing is left. A `quiesce` then has one more round, so that all
/// members know this before any begins its next phase.
class GroupCollectives : public ListNode<GroupCollectives> {
public:
    /// What the groups of a worker share.
    struct Common {
        Transport& transport;
        PeerTable& peers;
        Ops& ops;
        ErrorQueue& errors;
        Control& control;
        Rendezvous& rendezvous;
        bool has_helper = false;
        IdleTotals idle_totals = {};
        std::uint64_t shared_steps = 0;  // calls published or ended in shared segments, which no record counts
    };
    GroupCollectives(Common& common, std::shared_ptr<const RankMap> members);

    Status post(CollectiveArgs&& args, const Post& call);
    /// The fast path for a blocking call, which looks for the other members in the shared segments so many times. If it
    /// returns false the caller must `post` the same call next.
    bool run_at_once(const CollectiveArgs& args, unsigned looks);

    /// False if the record is malformed.
    bool on_step(PeerState& peer, const StepArrival& arrival);
    /// Fails the calls that `abort` names, once their buffers are free, and tells the other members.
    void abort(const wire::coll::Abort& abort, const Status& status);

    /// This member has destroyed the group, so the other members' further calls fail.
    void retire();
    /// This member will post no more collectives, so the other members' further calls fail.
    void abandon();

    void on_tick();
    [[nodiscard]] bool needs_tick() const noexcept {
        return (!expected_.empty() || is_shared_) && ticks_ < ticks_before_probe;
    }

    [[nodiscard]] const RankMap& members() const noexcept { return *members_; }
    [[nodiscard]] bool is_broken() const noexcept { return aborts_.is_broken(); }
    [[nodiscard]] bool is_running() const noexcept { return !queue_.empty(); }
    [[nodiscard]] std::uint64_t calls_ended() const noexcept { return call_; }
    /// Whether it can go on with no word from a peer, and so keeps the worker from being idle.
    [[nodiscard]] bool is_busy() const noexcept;

private:
    class Collective;

    struct Expected {
        const Step* step = nullptr;
        std::size_t arrived = 0;  // bytes of its fragments
    };

    static constexpr unsigned ticks_before_probe = 2;

    [[nodiscard]] Collective& current() const noexcept;
    [[nodiscard]] PeerState& peer_of(std::uint32_t member) const { return peers_.at(members_->member(member)); }

    bool share_at_once(const CollectiveArgs& args, unsigned looks);
    bool send_at_once(const CollectiveArgs& args);
    bool try_send(const Step& step, const Signature& signature);
    void advance();
    bool begin(Collective& collective);
    [[nodiscard]] TypedBuffer typed(const Collective& collective, Bytes buffer) const;
    void build_schedule(const CollectiveArgs& args);
    void note_signature(Signature signature);
    void publish(const CollectiveArgs& args, bool others_spin);
    bool collect(Collective& collective);
    void next_call();
    void send_probe(std::uint32_t member);
    bool take_step(Collective& collective, const Step& step);
    bool end_round(Collective& collective);
    bool needs_another_round(const CollectiveArgs& args);
    bool send(Collective& collective, const Step& step);
    bool send_fragments(PeerState& peer, const wire::coll::StepHeader& header, std::uint32_t flags, Bytes data);
    void receive(Collective& collective, const Step& step);
    void accept(Collective& collective, const Step& step, const StepArrival& arrival);
    [[nodiscard]] const Signature* signature_of_call(std::uint64_t call) const noexcept;
    void on_mismatch(std::uint64_t call, const Signature& ours, const Signature& theirs);
    void decline(PeerState& peer, std::uint64_t call, wire::Kind kind, Bytes data);
    void explain(const Collective& collective, Explanation& explanation) const;

    Common& common_;
    std::shared_ptr<const RankMap> members_;
    PeerTable& peers_;
    Ops& ops_;
    ErrorQueue& errors_;
    Control& control_;
    Rendezvous& rendezvous_;
    GroupLayout layout_;
    Aborts aborts_;
    std::optional<SharedSegments> segments_;
    LinkedList<Collective> queue_;
    std::uint64_t posted_ = 0;
    std::uint64_t call_ = 0;          // the number of the call that is running, or is next
    std::vector<Signature> history_;  // of the latest calls that have begun, as a ring
    EarlySteps early_;

    // Of the call that is running.
    bool has_begun_ = false;
    bool is_shared_ = false;            // it waits for `segments_`, and has no schedule
    std::uint32_t awaited_member_ = 0;  // there
    Schedule schedule_;
    std::unique_ptr<HostCopies> host_copies_;
    std::span<const Step> steps_;      // that have yet to be taken
    std::optional<std::size_t> sent_;  // of the next step, while the rest of it waits for frames
    std::size_t sent_at_once_ = 0;     // the first sends of the schedule, before the call was posted
    std::vector<Expected> expected_;
    std::vector<const PeerState*> sent_to_;  // whose steps may not have left yet
    Status wrong_size_;
    unsigned ticks_ = 0;  // that the current wait has lasted
    Totals totals_{};
    std::optional<Totals> previous_totals_;
    bool is_last_round_ = false;
};

}  // namespace weft::detail
