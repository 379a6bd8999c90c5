#pragma once

#include "base/pool.hpp"
#include "protocol/matcher.hpp"
#include "protocol/tag_budget.hpp"
#include "protocol/toolkit.hpp"
#include "wire/items.hpp"

#include <weft/tagged.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace weft::detail {

/// The receiver's side of tagged messages: posted receives, the messages that came before theirs, and the fetching of
/// large ones once they have matched. Its calls for the program throw what is wrong with their arguments.
class TagReceives {
public:
    explicit TagReceives(const Toolkit& kit) noexcept : kit_(kit), budget_(kit.context, kit.control) {}

    Ticket post(const Roster& group, const Match& match, std::span<std::byte> buffer, const ReceiveOptions& options,
                Origin origin);
    void post(const Roster& group, const Claim& claim, std::span<std::byte> buffer, const ReceiveOptions& options,
              Origin origin);
    bool cancel(Ticket ticket);
    bool give_up(std::uint64_t id, Code why);
    void explain(Reasons& reasons);
    std::optional<Envelope> peek(const Roster& group, const Match& match);
    std::optional<Claim> claim(const Roster& group, const Match& match);
    void discard(const Roster& group, const Claim& claim);

    /// False if the record is malformed.
    bool serve(PeerState& peer, const wire::Record& record);

    [[nodiscard]] TagBudget& budget() noexcept { return budget_; }
    [[nodiscard]] const TagBudget& budget() const noexcept { return budget_; }

    /// Cancels the group's receives, and reports the messages that it holds.
    void remove_group(GroupId group);

    /// Cancels the receives that name the region, and that no message has matched.
    void cancel_within(const RegionState& region);

    /// Lets go the senders that wait for this worker to receive, since it never will.
    void refuse_all();

    /// The same for the payloads that one peer still has. They count as never received.
    void refuse_offers(const PeerState& peer);

    /// Ends the receives that name one peer, or all if it is null.
    void abandon(PeerState* peer, const Status& status);

    /// A failure if messages are held, or were dropped while closing.
    [[nodiscard]] Status unmatched();

private:
    struct Arrival {
        PeerState* peer = nullptr;
        wire::TagHead head;
        bool offered = false;
        Bytes data;  // the payload, or its `Extent`
        ArrivalTime time;

        [[nodiscard]] wire::Extent extent() const noexcept { return wire::load<wire::Extent>(data.data()); }
        [[nodiscard]] std::size_t size() const noexcept { return offered ? extent().size : data.size(); }
        [[nodiscard]] std::size_t cost() const noexcept { return wire::tag_overhead + (offered ? 0 : data.size()); }
        [[nodiscard]] Envelope envelope(const Context& context) const noexcept {
            return {peer->id, {head.tag}, size(), head.immediate.get(), time.on(context.clock)};
        }
    };

    struct Held : HeldEntry {
        std::uint64_t id = 0;
        Arrival arrival;
        std::vector<std::byte> data;
        bool claimed = false;
    };

    struct Posted : PostedEntry {
        std::uint64_t id = 0;
        std::span<std::byte> buffer;
        Envelope* envelope = nullptr;
        RegionUse region;
        Notifier notifier;
        Deadlines::Timer timer;
        bool matched = false;
        Status outcome;
    };

    Pattern pattern_of(const Roster& group, const Match& match);
    std::string describe(const Pattern& receive);
    Held* find_held(const Roster& group, const Match& match);
    Held& claimed(const Roster& group, const Claim& claim);
    Posted& accept(std::span<std::byte> buffer, const ReceiveOptions& options, Origin origin);
    bool withdraw(const PeerState& peer, Bytes item);
    void hold(const Pattern& pattern, const Arrival& arrival);
    void deliver(const Arrival& arrival, Posted& receive);
    void deliver_held(Held& held, Posted& receive);
    void drop(const Arrival& arrival, const Status& to_sender);
    void drop_held(Held& held, const Status& to_sender);
    void forget(Held& held);
    void end(Posted& receive, const Status& status);
    Status describe_unmatched(std::optional<GroupId> group, std::size_t dropped);

    Toolkit kit_;
    TagBudget budget_;
    Matcher matcher_;
    Pool<Posted> posted_;
    Pool<Held> held_;
    std::size_t dropped_ = 0;  // while closing
};

}  // namespace weft::detail
