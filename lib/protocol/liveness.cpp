#include "protocol/liveness.hpp"

#include "base/quantity.hpp"
#include "base/scarcity.hpp"

#include <algorithm>

namespace weft::detail {

// A worker leaves once it has the goodbye of every peer that it has talked with. Any other may still be closing.
bool Liveness::may_have_closed(const PeerState& peer) const noexcept {
    const bool was_sent_to =
        peer.send_credit.frames_sent() != 0 || !peer.outbox.backlog.empty() || peer.outbox.open != nullptr;
    return context_.stage == Stage::closing && !peer.id.is_connection() && !peer.link.heard_ever && !peer.link.needed &&
           !was_sent_to;
}

void Liveness::note_departure(PeerState& peer, std::string_view cause) {
    if (may_have_closed(peer)) {
        excused_.emplace_back(&peer, cause);
    } else {
        context_.fail_peer(peer, cause);
    }
}

void Liveness::fail_unexcused() {
    std::erase_if(excused_, [&](const auto& departure) {
        if (may_have_closed(*departure.first)) return false;
        context_.fail_peer(*departure.first, departure.second);
        return true;
    });
}

void Liveness::check_silence() {
    const Time limit = context_.limits.silence_limit;
    if (limit == Time() || context_.stage >= Stage::parting) return;
    // A time in which this worker made no progress counts for little: it hailed nobody, and heard no answer.
    const Time passed = std::clamp(context_.now - std::exchange(last_check_, context_.now), Time(), limit / 4);
    context_.peers.for_each_used([&](PeerState& peer) {
        auto& link = peer.link;
        const bool is_joining = peer.id.is_connection() && !peer.outside.greeted;
        if (peer.failed() || peer.index == context_.peers.self() || is_joining || may_have_closed(peer)) return;
        if (std::exchange(link.heard_lately, false)) {
            link.silence = 0;
            link.hailed = false;
            return;
        }
        constexpr std::uint32_t whole = 1U << 30U;
        link.silence += static_cast<std::uint32_t>(
            whole * (static_cast<double>(passed.count()) / static_cast<double>(limit.count())));
        if (link.silence >= whole) {
            context_.fail_peer(peer,
                               concat("it has been silent for ", format_duration(limit), " (WEFT_SILENCE_LIMIT)"));
            link_.dismiss(peer);
        } else if (link.silence >= whole / 8 && !std::exchange(link.hailed, true)) {
            control_.post_bytes(peer, wire::Kind::greeting, {}, wire::Mark::hail);
        }
    });
}

void Liveness::check_refusals() {
    constexpr Time patience(3'000'000'000);
    const std::uint64_t retries = context_.statistics.retries;
    if (std::exchange(retries_seen_, retries) == retries || refusing_since_ == Time()) refusing_since_ = context_.now;
    if (context_.now - refusing_since_ < patience) return;
    refusing_since_ = context_.now;

    const std::string limits = nearly_reached_limits();
    if (limits.empty()) return;
    context_.peers.for_each_used([&](PeerState& peer) {
        if (peer.link.refused && !peer.link.contacted)
            context_.fail_peer(peer, "the provider makes no connection to it." + limits);
    });
}

bool Liveness::on_greeting(PeerState& peer, std::uint32_t marks) {
    // Whatever else waits for the peer will do as well, so a flood of hails takes no memory.
    if ((marks & wire::Mark::hail) != 0 && peer.control.records.empty()) {
        control_.post_bytes(peer, wire::Kind::greeting, {}, wire::Mark::sign_of_life);
    }
    if ((marks & wire::Mark::dismissal) != 0) {
        peer.link.dismissed = true;
        context_.fail_peer(peer, "it had taken this worker for failed, and no longer listens");
    }
    return (marks & (wire::Mark::hail | wire::Mark::sign_of_life | wire::Mark::dismissal)) != 0;
}

}  // namespace weft::detail
