#pragma once

#include "engine/channel/control.hpp"
#include "engine/core/module.hpp"
#include "engine/core/ops.hpp"
#include "engine/core/peer_table.hpp"
#include "engine/rendezvous/rendezvous.hpp"
#include "engine/tag/grants.hpp"
#include "engine/tag/matcher.hpp"
#include "engine/tag/peer_tags.hpp"
#include "engine/tag/unexpected.hpp"

#include <weft/tagged.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace weft::detail {

/// The receiver's side of tagged messages. It matches each arrival with the earliest posted receive, or keeps it as an
/// unexpected message.
///
/// The functions for the program throw if their arguments are wrong.
class TagReceives {
public:
    TagReceives(PeerTable& peers, const Groups& groups, Ops& ops, ErrorQueue& errors, Control& control,
                Rendezvous& rendezvous, Statistics& statistics, std::size_t budget);

    // For the program ------------------------------------------------------------------------------------------------

    Ticket post(const RankMap& group, const Match& match, std::span<std::byte> buffer, const ReceiveOptions& options,
                const Post& call);
    void post(const RankMap& group, const Claim& claim, std::span<std::byte> buffer, const ReceiveOptions& options,
              const Post& call);
    /// The fast path, for a receive with a request that `Notifier::is_reusable`, and no other option but an envelope.
    /// If the ticket is 0, it has done nothing.
    Ticket post_plain(const RankMap& group, const Match& match, std::span<std::byte> buffer, Envelope* envelope,
                      const Request& request);
    bool cancel(Ticket ticket);
    std::optional<Envelope> peek(const RankMap& group, const Match& match);
    std::optional<Claim> claim(const RankMap& group, const Match& match);
    void discard(const RankMap& group, const Claim& claim);

    // From peers. Each returns false for a malformed record. ---------------------------------------------------------

    /// `data` is the payload, its first fragment, or its RTS.
    bool on_arrival(const TagArrival& arrival, std::uint32_t group, Bytes data);
    /// The fast path, for a whole payload that fits a receive from `post_plain`. If it returns false, it has done
    /// nothing.
    bool on_short(PeerState& peer, const wire::tag::Header& header, std::uint32_t group, Bytes payload,
                  ArrivalTime time);
    bool on_fragment(PeerState& peer, Bytes data);
    bool on_withdraw(PeerState& peer, std::uint64_t source);

    // Ending ---------------------------------------------------------------------------------------------------------

    void on_peer_failure(PeerState& peer);
    /// Fails the receives that have long waited for a peer whose program is closing. Call it on each tick.
    void end_abandoned();
    void end_revoked(GroupId group, const Status& status);
    void drop_unclaimed(GroupId group);
    /// Cancels the group's receives, and reports its unexpected messages.
    void on_group_removed(GroupId group);
    /// Drops the unexpected messages whose payload is still with the peer, which lets their sends end.
    void drop_rendezvous_from(PeerState& peer);
    /// Drops every unexpected message, since no receive will be posted any more.
    void drop_all();
    /// A failure if there are unexpected messages, or any were dropped while closing.
    [[nodiscard]] Status never_received() { return unexpected_.describe(groups_, std::nullopt, dropped_); }

    void explain(Explanation& explanation);

    TagGrants grants;

private:
    class Receive;

    void set_posted(Receive& receive, bool is_posted);
    Pattern pattern_of(const RankMap& group, const Match& match);
    Unexpected* find_unexpected(const RankMap& group, const Match& match);
    Unexpected& claimed(const RankMap& group, const Claim& claim);
    Receive& start(PeerState* source, std::span<std::byte> buffer, const ReceiveOptions& options, const Post& call);
    void deliver(Receive& receive, const TagArrival& arrival, Bytes data, const BlockChain* more = nullptr);
    void deliver(Receive& receive, Unexpected& message);
    void fetch(Receive& receive, PeerState& peer, const Rts& rts, std::size_t size);
    void drop(const TagArrival& arrival, Bytes data, const Status& for_sender);
    void drop(Unexpected& message, const Status& for_sender);

    PeerTable& peers_;
    const Groups& groups_;
    Ops& ops_;
    ErrorQueue& errors_;
    Control& control_;
    Rendezvous& rendezvous_;
    Statistics& statistics_;
    Matcher matcher_;
    UnexpectedMessages unexpected_;
    std::size_t dropped_ = 0;  // while closing
};

}  // namespace weft::detail
