#pragma once

#include "base/list.hpp"
#include "base/pool.hpp"
#include "protocol/handlers.hpp"
#include "protocol/manifests.hpp"
#include "protocol/toolkit.hpp"
#include "wire/items.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace weft::detail {

/// A message whose data is fetched, from its offer until its handler has run.
struct Fetch {
    std::uint64_t id = 0;
    PeerState* peer = nullptr;
    std::uint32_t subject = 0;
    std::optional<std::uint32_t> immediate = {};
    std::optional<wire::CallHead> call = {};
    ArrivalTime offered = {};

    bool bundle = false;
    std::vector<std::byte> small_payload = {};      // of a bundle
    std::vector<std::span<std::byte>> places = {};  // of a bundle's buffers, or of a large payload
    std::shared_ptr<const void> allocation = {};
    std::size_t charged = 0;  // against the allocation limit

    std::size_t moves = 0;
    Status failure = {};
    Fetch* next = nullptr;
};

/// The receiver's side of large payloads and of messages with buffers. It finds memory for each offer and fetches the
/// data. Several messages are fetched at once, and handled in the order sent.
class LargeReceives {
public:
    LargeReceives(const Toolkit& kit, Handlers& handlers) noexcept : kit_(kit), handlers_(handlers), manifests_(kit) {}

    /// False if the record must wait: for earlier ones to be handled, or for a turn that may run the program's code.
    bool on_offer(PeerState& peer, const wire::Record& record, bool may_call);
    bool on_bundle(PeerState& peer, const wire::Record& record, bool may_call);

    /// Runs the handlers of the messages that are whole and next in order. Unless it returns 0, a record that had to
    /// wait may now go on.
    std::size_t deliver();

    /// After the transport has shut down.
    void clear();

    [[nodiscard]] bool has_deliveries() const noexcept { return !fetched_.empty() || manifests_.changed(); }
    [[nodiscard]] bool empty() const noexcept { return fetches_.empty(); }

private:
    /// What a record offers, until it has been given memory or refused.
    struct Draft {
        Fetch fetch;
        std::size_t payload_size = 0;
        std::vector<wire::Extent> extents = {};
        std::vector<RegionUse> regions = {};
    };

    bool take_bundle(PeerState& peer, std::uint32_t subject, const wire::BundleHead& head, Bytes manifest,
                     bool may_call);
    std::optional<wire::Outcome> find_memory(Draft& draft, bool may_call);
    bool has_room(const PeerState& peer, std::size_t to_charge) noexcept;
    wire::Outcome place(Draft& draft, const Handlers::Entry& entry);
    wire::Outcome allocate(Draft& draft, std::size_t size);
    Fetch& start(Draft& draft, std::size_t moves);
    void end_move(Fetch& fetch, const Status& status);
    void hand_over(Fetch& fetch);

    Toolkit kit_;
    Handlers& handlers_;
    Manifests manifests_;
    Pool<Fetch> fetches_;
    List<PeerState, &PeerState::next_fetched> fetched_;
    std::size_t allocated_ = 0;
    const PeerState* first_in_line_ = nullptr;  // for an allocation
};

}  // namespace weft::detail
