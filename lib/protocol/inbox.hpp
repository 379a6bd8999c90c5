#pragma once

#include "base/list.hpp"
#include "protocol/context.hpp"
#include "protocol/control.hpp"
#include "protocol/handlers.hpp"
#include "protocol/large_receives.hpp"
#include "protocol/link.hpp"
#include "wire/items.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace weft::detail {

/// The receiving half of the message lane. The records that need no handler are served as soon as their frame is next
/// in order. The others are handled where they lie if they can be. If the frame is early, or behind a large message, or
/// the turn may not run handlers, it is copied out and held against its sender's credit, so that the receive buffers
/// always turn over.
class Inbox {
public:
    class Server {
    public:
        /// False if the record is malformed.
        virtual bool serve(PeerState& peer, const wire::Record& record) = 0;

    protected:
        ~Server() = default;
    };

    Inbox(Context& context, Control& control, Handlers& handlers, LargeReceives& large, Server& server);

    void accept(const Inbound& frame, bool may_call) {
        if (!may_call || !handle_lone_run(frame)) accept_any(frame, may_call);
    }

    /// Takes in the frames that were early and no longer are. A connection's all are, until it has been announced.
    void catch_up(PeerState& peer);

    /// Handles the frames that are held and can go on.
    std::size_t drain();

    /// Call when something that a record may wait for has happened.
    void resume_stalled() noexcept;

    void add_reserve(std::uint64_t blocks) noexcept { reserve_ += blocks; }
    void on_want(PeerState& peer, const wire::Limit& want);
    void on_confirm(PeerState& peer, const wire::Confirm& confirm);
    void abandon(PeerState& peer);

    [[nodiscard]] bool has_ready() const noexcept { return !ready_.empty(); }
    [[nodiscard]] bool empty() const noexcept { return frames_held_ == 0; }
    [[nodiscard]] std::uint64_t frames_handled() const noexcept { return frames_handled_; }

private:
    bool handle_lone_run(const Inbound& frame);
    void accept_any(const Inbound& frame, bool may_call);
    Bytes serve(PeerState& peer, Bytes records);
    Bytes recall(const StoredFrame& frame) noexcept;
    void take_early(PeerState& peer);
    Bytes handle(PeerState& peer, Bytes records, std::uint32_t buffer, bool may_call);
    bool handle(PeerState& peer, const wire::Record& record, std::uint32_t buffer, bool may_call);
    StoredFrame& hold(Bytes body, std::uint64_t sequence);
    void hold_early(PeerState& peer, Bytes body, std::uint64_t sequence);
    void drop(PeerState& peer, StoredFrame& frame);
    void consume(PeerState& peer, std::size_t size);
    void lend();

    Context& context_;
    Control& control_;
    Handlers& handlers_;
    LargeReceives& large_;
    Server& server_;
    std::vector<std::byte> scratch_;  // a held frame, in one piece again
    List<PeerState, &PeerState::next_ready> ready_;
    List<PeerState, &PeerState::next_stalled> stalled_;
    List<PeerState, &PeerState::next_borrower> borrowers_;
    std::uint64_t reserve_;
    std::size_t frames_held_ = 0;
    std::uint64_t frames_handled_ = 0;
};

}  // namespace weft::detail
