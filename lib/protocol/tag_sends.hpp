#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "protocol/toolkit.hpp"
#include "wire/items.hpp"

#include <weft/tagged.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weft::detail {

/// A record that a handler has sent, and that has no room in its receiver's budget yet.
struct WaitingTag {
    std::uint64_t id = 0;
    wire::Kind kind = wire::Kind::tagged;
    GroupId group = 0;
    std::vector<std::byte> item = {};
    std::uint64_t needs = 0;  // this credit limit
    Ledger::Entry entry = {};
    WaitingTag* next = nullptr;
};

/// The sender's side of tagged messages. One goes on the message lane only once it has room in the receiver's budget
/// for them, and what waits here has a budget of its own, so they never hold up anything else.
class TagSends {
public:
    /// Payloads up to this size are copied, so that their sends end without a receive.
    static constexpr std::size_t copy_limit = std::size_t{64} << 10U;

    explicit TagSends(const Toolkit& kit) noexcept : kit_(kit) {}

    Status post(const Roster& group, Peer destination, Tag tag, Bytes payload, const SendOptions& options,
                Origin origin);

    void on_grant(PeerState& peer, const wire::Limit& grant);
    void push();

    bool give_up(std::uint64_t id, Code why);

    /// Drops what waits for one peer, or for all if it is null.
    void abandon(PeerState* peer);

    [[nodiscard]] bool has_unsent() const noexcept { return !senders_.empty(); }

private:
    struct Transfer {
        std::uint64_t id = 0;
        PeerState* peer = nullptr;
        std::size_t charge = 0;
        Notifier notifier = {};
        Deadlines::Timer timer = {};
        std::uint64_t offer = 0;
        Status withdrawal = {};  // how it ends if the receiver gives it back
    };

    /// What a send will take: of the receiver's budget, and of this worker's for its offer and its waiting record.
    struct Needs {
        std::uint64_t credit = 0;
        std::size_t offer = 0;
        std::size_t record = 0;  // 0 unless it waits
    };

    bool admits(PeerState& peer, const Needs& needs, Origin origin);
    bool post_record(PeerState& peer, const Item& item, const Needs& needs, const Completion& ends, Origin origin);
    Status offer(PeerState& peer, const Item& payload, const wire::TagHead& head, const SendOptions& options,
                 const Needs& needs, Origin origin);
    void withdraw(PeerState& peer, const wire::Withdraw& record);
    void charge(PeerState& peer, std::size_t bytes) noexcept;
    void refund(PeerState& peer, std::size_t bytes) noexcept;
    void drop_front(PeerState& peer);

    Toolkit kit_;
    Pool<Transfer> transfers_;
    Pool<WaitingTag> waiting_;
    List<PeerState, &PeerState::next_tag_sender> senders_;  // whose first waiting record may have credit
    std::size_t charged_ = 0;
};

}  // namespace weft::detail
