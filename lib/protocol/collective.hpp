#pragma once

#include "protocol/plan.hpp"
#include "protocol/toolkit.hpp"
#include "wire/items.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <vector>

namespace weft::detail {

/// What a worker has sent and handled, of everything that can give an idle worker something to do.
using Totals = std::array<std::uint64_t, 2>;

/// One group's collectives, run in the order posted. Parcels go on the control lane, so no message holds them up.
///
/// Quiescence sums the `Totals` again and again. A worker adds its own only while it is idle, so two rounds in a row
/// with equal, unchanged sums mean that nothing is left.
class Collective {
public:
    Collective(const Toolkit& kit, std::shared_ptr<const Roster> roster, std::size_t inline_limit)
        : kit_(kit), roster_(std::move(roster)), inline_limit_(inline_limit) {}

    Status post(Assignment assignment, const Completion& completion);

    /// `data` is the parcel, or its `Extent`.
    void on_parcel(PeerState& peer, const wire::ParcelHead& head, Bytes data, bool offered);

    /// Goes as far as it can. `idle` holds this worker's totals if it is idle. True if anything changed.
    bool advance(const std::optional<Totals>& idle);

    /// Fails what is posted, once its buffers are free, and all that follows. The other members are told, with the
    /// worker to blame, so that they can look for themselves.
    void abandon(const Status& status, std::optional<PeerIndex> failed = {});
    bool give_up(std::uint64_t id, Code why);
    void explain(Reasons& reasons);

    /// An operation's id is its number in its group, above the group's id.
    static GroupId group_of_operation(std::uint64_t id) noexcept { return static_cast<GroupId>(id); }

    [[nodiscard]] const Roster& roster() const noexcept { return *roster_; }
    [[nodiscard]] bool is_broken() const noexcept { return broken_.failed(); }
    [[nodiscard]] bool running() const noexcept { return !queue_.empty(); }

    /// Whether it can go on with no word from a peer, and so keeps the worker from being idle.
    [[nodiscard]] bool busy() const noexcept { return running() && !is_quiescence() && outstanding_ == 0; }

    Collective* next = nullptr;

private:
    struct Posted {
        Assignment assignment;
        Notifier notifier;
        std::uint64_t id = 0;
        Deadlines::Timer timer = {};
        Status given_up = {};  // before its turn
    };

    struct Parcel {
        std::vector<std::byte> data;
        bool offered = false;
    };

    using Key = std::tuple<std::uint64_t, std::uint32_t, std::uint32_t>;  // round, member, label

    [[nodiscard]] bool is_quiescence() const noexcept { return queue_.front().assignment.purpose >= Purpose::quiesce; }
    bool begin(const std::optional<Totals>& idle);
    bool take_step(const Step& step);
    void send(const Step& step);
    void receive(const Step& step);
    void accept(const Step& step, Bytes data, bool offered);
    void merge(const Step& step);
    void judge(const Step& step);
    void combine(std::uint32_t member, Bytes theirs, std::span<std::byte> ours) const noexcept;
    void end_transfer(const PeerState& peer, const Status& status);
    bool end_round();
    PeerState& peer_of(std::uint32_t member) { return kit_.context.peers.at(roster_->member(member)); }
    static std::string describe(const Posted& posted);

    Toolkit kit_;
    std::shared_ptr<const Roster> roster_;
    std::size_t inline_limit_;
    std::deque<Posted> queue_;
    Status broken_;
    std::uint64_t posted_ = 0;
    std::uint64_t round_ = 0;
    std::map<Key, Parcel> early_;

    // Of the round that runs.
    std::optional<Plan> plan_;
    std::size_t next_step_ = 0;
    std::size_t outstanding_ = 0;  // receives, and sends that were offered
    std::vector<const Step*> expected_;
    std::vector<std::uint64_t> offers_;
    std::vector<const PeerState*> told_;  // whose parcels may not have left yet
    Status failure_;
    Totals totals_{};
    std::optional<Totals> previous_totals_;
};

}  // namespace weft::detail
