#pragma once

#include "engine/channel/control.hpp"
#include "engine/channel/departures.hpp"
#include "engine/channel/outbox.hpp"
#include "engine/core/ops.hpp"
#include "engine/rendezvous/rendezvous.hpp"
#include "engine/tag/budget.hpp"
#include "engine/tag/peer_tags.hpp"

#include <weft/statistics.hpp>
#include <weft/tagged.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace weft::detail {

/// The sender's side of tagged messages.
///
/// A message goes on the message lane only once it has credit in the receiver's budget for unexpected messages, so a
/// full budget never blocks other traffic. Without credit the program's send is retried, and a handler's is deferred.
/// Deferred records and the sources of rendezvous are charged to a budget of their own, not to the backlog, because
/// they may wait for the peer's program for ever.
class TagSends {
public:
    TagSends(Ops& ops, const Backlog& backlog, Outbox& outbox, Control& control, Departures& departures,
             Rendezvous& rendezvous, Statistics& statistics, std::size_t budget) noexcept
        : ops_(ops),
          backlog_(backlog),
          outbox_(outbox),
          control_(control),
          departures_(departures),
          rendezvous_(rendezvous),
          statistics_(statistics),
          budget_(budget) {}

    Status post(PeerState& peer, GroupId group, Tag tag, Bytes payload, const SendOptions& options, const Post& call);

    /// The fast path, for a small message with no options that ends at once. If it returns false, it has done nothing.
    [[gnu::always_inline]] bool post_short(PeerState& peer, GroupId group, Tag tag, Bytes payload) {
        auto* const tags = peer.find_state<PeerTags>();
        const std::uint64_t cost = tag_overhead + payload.size();
        if (tags == nullptr || payload.size() > peer.path.short_limit || !has_credit(*tags, cost)) return false;
        const wire::tag::Header header{tag.value, {}};
        if (!outbox_.post_first(peer, wire::tag::eager, group, payload, header) &&
            !outbox_.post_packed(peer, wire::tag::eager, group, payload, header))
            return false;
        tags->is_blocked = false;
        tags->send_credit.spend(cost);
        ++statistics_.tagged_sent;
        statistics_.tagged_bytes_sent += payload.size();
        return true;
    }

    void on_credit_grant(PeerState& peer, std::uint64_t limit);
    void on_grow(PeerState& peer);

    /// Tells each receiver for which sends have had to wait since the last call. Call it on each tick.
    void report_blocked(PeerTable& peers);
    [[nodiscard]] bool has_blocked() const noexcept { return has_blocked_; }
    /// Withdraws the sends that have long waited for a peer whose program is closing. Call it on each tick.
    void end_abandoned();
    void end_revoked(const RankMap& group, const Status& status);

private:
    friend class DeferredSends;
    class Send;

    struct Message {
        GroupId group = 0;
        wire::tag::Header header;
        Bytes payload;
        RegionState* region = nullptr;
        std::vector<std::byte>* packed = nullptr;  // owns the payload, if that has been copied
        MemoryKind memory = MemoryKind::host;
        DeviceEvent after = nullptr;                    // which has not completed
        std::optional<Rendezvous::Blocks> blocks = {};  // that are to be packed then
    };

    /// What a rendezvous keeps at its sender.
    struct Retention {
        bool ends_now = false;  // for the program
        bool copies = false;
        std::size_t bytes = 0;  // that are charged to the budget
    };

    Status prepare(PeerState& peer, Message& message, const SendOptions& options, const Post& call,
                   std::vector<std::byte>& packed);
    Status check_copy(std::size_t size, const Post& call) const;

    Status post_by_size(PeerState& peer, const Message& message, const Post& call);
    Status post_eager(PeerState& peer, const Message& message, const Post& call);
    Status post_fragments(PeerState& peer, const Message& message, const Post& call);
    Status post_rendezvous(PeerState& peer, const Message& message, const Post& call);
    [[nodiscard]] bool is_faster_in_fragments(PeerState& peer, std::size_t size, const Post& call) const;
    [[nodiscard]] bool must_be_eager(const PeerState& peer, std::size_t size, const Post& call) const noexcept;

    [[nodiscard]] static bool has_credit(const PeerTags& tags, std::uint64_t cost) noexcept {
        return tags.deferred.empty() && cost <= tags.send_credit.available();
    }
    [[nodiscard]] Retention retention_of(const PeerState& peer, std::size_t size, bool is_packed,
                                         const Post& call) const noexcept;
    bool try_admit_rendezvous(PeerState& peer, std::size_t kept, const Post& call);
    bool try_admit(PeerState& peer, std::uint64_t cost, std::size_t kept, std::size_t record_size, Origin origin);
    void post_or_defer(PeerState& peer, const Item& item, std::uint64_t cost, OpId departure = 0);
    void request_credit(PeerState& peer, std::uint64_t cost);
    void resume_deferred(PeerState& peer);
    void charge_budget(PeerState& peer, std::size_t bytes);
    void refund_budget(PeerState& peer, std::size_t bytes);

    Ops& ops_;
    const Backlog& backlog_;
    Outbox& outbox_;
    Control& control_;
    Departures& departures_;
    Rendezvous& rendezvous_;
    Statistics& statistics_;
    TagBudget budget_;
    bool has_blocked_ = false;  // since the last tick
    std::size_t charged_ = 0;
};

}  // namespace weft::detail
