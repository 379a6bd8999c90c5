#pragma once

#include "base/pool.hpp"
#include "protocol/toolkit.hpp"
#include "wire/items.hpp"

#include <weft/message.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace weft::detail {

/// Posts the record that offers a large payload or argument. If that is not accepted, it withdraws the offer.
bool post_offer(const Toolkit& kit, Offered& offered, wire::Kind kind, std::uint32_t subject, wire::OfferHead head,
                Origin origin);

/// The sender's side of active messages that do not fit a frame: those with a large payload, and those with buffers.
/// Their offers go in the order of the message lane.
class LargeSends {
public:
    explicit LargeSends(const Toolkit& kit) noexcept : kit_(kit) {}

    /// Without a completion the payload is copied.
    Status post(PeerState& peer, const Item& payload, const SendOptions& options, Origin origin);

    Status post_bundle(PeerState& peer, const Item& payload, const SendOptions& options, Origin origin);

    bool give_up(std::uint64_t id, Code why);

private:
    struct Send {
        std::uint64_t id = 0;
        PeerState* peer = nullptr;
        std::uint32_t subject = 0;
        std::size_t size = 0;
        std::size_t offers = 0;  // that have not ended
        std::uint64_t payload_offer = 0;
        std::vector<std::uint64_t> buffer_offers = {};
        std::vector<Notifier> buffer_notifiers = {};
        Notifier notifier = {};
        Status failure = {};
        Context::Charge charge = {};
        Ledger::Entry entry = {};
        Deadlines::Timer timer = {};
        bool is_given_up = false;
    };

    Status check_bundle(const PeerState& peer, const Item& payload, const SendOptions& options) const;
    Send& begin(PeerState& peer, const Item& payload, const SendOptions& options, std::size_t charge);
    void offer_manifest(Send& send, const wire::BundleHead& head, Bytes manifest);
    void end_offer(Send& send, Notifier* buffer, const Status& status);

    Toolkit kit_;
    Pool<Send> sends_;
};

}  // namespace weft::detail
