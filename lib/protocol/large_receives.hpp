#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "protocol/context.hpp"
#include "protocol/control.hpp"
#include "protocol/handlers.hpp"
#include "wire/record.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace weft::detail {

/// A large message, from its offer until its handler has run.
struct Fetch {
    std::uint64_t id = 0;
    PeerState* peer = nullptr;
    std::uint32_t handler = 0;
    wire::OfferHead offer = {};
    std::array<wire::Segment, wire::max_segments> segments = {};
    std::size_t segment_count = 0;  // 0 if it is pulled in chunks

    std::span<std::byte> memory = {};
    std::shared_ptr<const void> allocation = {};
    std::unique_ptr<Registration> registration = {};

    std::size_t requested = 0;
    std::uint32_t pieces = 0;  // on their way
    bool queued = false;
    bool ended = false;
    Status failure = {};

    Fetch* next = nullptr;
    Fetch* next_from_peer = nullptr;
};

/// The receiver's side of messages over the eager limit. It finds memory for each offer and fetches the data in
/// pieces, by RMA read or as chunks. Several are fetched at once, and handled in the order sent.
class LargeReceives {
public:
    LargeReceives(Context& context, Control& control, Handlers& handlers) noexcept
        : context_(context), control_(control), handlers_(handlers) {}

    /// False if the offer must wait: for earlier ones to be handled, or for a turn that may run the program's code.
    bool on_offer(PeerState& peer, std::uint32_t handler, Bytes item, bool may_call);

    void on_chunk(PeerState& peer, Bytes item);

    /// Asks for more pieces.
    void push();

    /// Runs the handlers of the messages that are whole and next in order.
    std::size_t deliver();

    void abandon(PeerState& peer);

    /// After the transport has shut down.
    void clear();

    [[nodiscard]] bool has_unsent() const noexcept { return retrying_; }
    [[nodiscard]] bool has_deliveries() const noexcept { return !fetched_.empty(); }
    [[nodiscard]] bool empty() const noexcept { return fetches_.empty(); }

private:
    struct Piece final : Operation {
        Piece(LargeReceives& receives, Fetch& of, std::size_t length) noexcept
            : owner(&receives), fetch(&of), offset(of.requested), size(length), missing(length) {}
        void on_end(const Status& status) override { owner->end(*this, status); }

        std::uint64_t id = 0;
        LargeReceives* owner;
        Fetch* fetch;
        std::size_t offset;
        std::size_t size;
        std::size_t missing;
    };

    bool has_room(const PeerState& peer, std::size_t to_allocate) noexcept;
    wire::Outcome place(Fetch& fetch, const Handlers::Entry& entry);
    wire::Outcome allocate(Fetch& fetch);
    void start(Fetch draft);
    bool request_piece(Fetch& fetch);
    void end(Piece& piece, const Status& status);
    void end_if_over(Fetch& fetch);
    void hand_over(Fetch& fetch);

    Context& context_;
    Control& control_;
    Handlers& handlers_;
    Pool<Fetch> fetches_;
    Pool<Piece> pieces_;
    List<Fetch> requesting_;
    List<PeerState, &PeerState::next_fetched> fetched_;
    std::size_t allocated_ = 0;
    const PeerState* first_in_line_ = nullptr;  // for an allocation
    bool retrying_ = false;
};

}  // namespace weft::detail
