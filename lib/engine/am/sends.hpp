#pragma once

#include "engine/am/records.hpp"
#include "engine/channel/departures.hpp"
#include "engine/channel/outbox.hpp"
#include "engine/core/groups.hpp"
#include "engine/core/ops.hpp"
#include "engine/rendezvous/rendezvous.hpp"

#include <weft/message.hpp>
#include <weft/statistics.hpp>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace weft::detail {

/// The sender's side of active messages. One that fits a frame is copied into the outbox. For a larger one, or one with
/// buffers, a record with their RTS goes in its place, and so keeps its place in the order.
class MessageSends {
public:
    MessageSends(Ops& ops, const Backlog& backlog, Outbox& outbox, Departures& departures, Rendezvous& rendezvous,
                 Statistics& statistics) noexcept
        : ops_(ops),
          backlog_(backlog),
          outbox_(outbox),
          departures_(departures),
          rendezvous_(rendezvous),
          statistics_(statistics) {}

    /// A large payload is copied unless the call is followed.
    Status post(PeerState& peer, const RankMap& group, HandlerId handler, Parts payload, const SendOptions& options,
                const Post& call);

    /// The fast path for an eager message with no options. If it returns false, the message has not been sent.
    [[gnu::always_inline]] bool post_plain(PeerState& peer, const RankMap& group, HandlerId handler, Bytes payload) {
        if (select_protocol(peer.path, {Use::active_message, payload.size()}) != Protocol::eager) return false;
        if (!outbox_.post_first(peer, wire::am::messages, subject_of(group.id_at(peer.index), handler), payload) &&
            !post_in_burst(peer, group, handler, payload)) {
            return false;
        }
        count(payload.size());
        return true;
    }

    /// Sends an empty message that weft has accepted on the program's behalf, such as the notification of a put.
    void post_notification(PeerState& peer, std::uint32_t subject, std::uint32_t immediate);

    /// What `post_large` needs to know of a payload.
    struct Whereabouts {
        RegionState* region = nullptr;
        MemoryType memory = MemoryType::unknown;
        DeviceEvent after = nullptr;                    // which has not completed
        std::optional<Rendezvous::Blocks> blocks = {};  // that are then to be packed into the payload
    };
    /// Exposes a large payload, whose parts become children of `parent`, and posts the record for it. One that is not
    /// followed is on the host. With `as_call` it is the argument of that call.
    void post_large(Op& parent, std::uint32_t subject, wire::am::LargeHeader header, Parts payload,
                    const Whereabouts& where, const Post& call, const wire::am::CallHeader* as_call = nullptr);

    /// What an operation that calls `post_large` is charged.
    static constexpr std::size_t large_footprint = 2 * Ops::footprint;

    void count(std::size_t bytes) noexcept {
        ++statistics_.messages_sent;
        statistics_.bytes_sent += bytes;
    }

private:
    class Send;

    [[nodiscard]] Item item_of(const PeerState& peer, const RankMap& group, HandlerId handler, Parts payload) const;
    bool post_in_burst(PeerState& peer, const RankMap& group, HandlerId handler, Bytes payload);
    Status check_indirect(Parts payload, const SendOptions& options, const Post& call) const;
    Status post_indirect(PeerState& peer, const RankMap& group, HandlerId handler, Parts payload,
                         const SendOptions& options, const Post& call);
    /// `packed` is null, or else owns the payload.
    Status post_contiguous(PeerState& peer, const RankMap& group, HandlerId handler, Parts payload,
                           const SendOptions& options, const Post& call, const Whereabouts& where,
                           std::vector<std::byte>* packed);
    Status post_eager(PeerState& peer, Item& message, const SendOptions& options, const Post& call);
    Status post_by_rendezvous(PeerState& peer, const Item& message, const SendOptions& options, const Post& call,
                              const Whereabouts& where, std::vector<std::byte>* packed);
    Status post_with_buffers(PeerState& peer, const Item& message, const SendOptions& options, const Post& call,
                             DeviceEvent after);
    Rts expose(Source& source, DeviceEvent after, const std::optional<Rendezvous::Blocks>& blocks = {});
    Status check_buffers(const PeerState& peer, std::size_t payload_size, std::span<const Buffer> buffers,
                         const Post& call) const;
    void post_list(Op& parent, std::uint32_t subject, const wire::am::LargeHeader& header, Bytes list, const Post& call,
                   const wire::am::CallHeader* as_call = nullptr);

    Ops& ops_;
    const Backlog& backlog_;
    Outbox& outbox_;
    Departures& departures_;
    Rendezvous& rendezvous_;
    Statistics& statistics_;
};

}  // namespace weft::detail
