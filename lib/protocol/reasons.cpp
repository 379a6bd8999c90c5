#include "protocol/reasons.hpp"
#include "protocol/mover.hpp"

#include <algorithm>

namespace weft::detail {

std::string count_of(std::size_t count, std::string_view noun) {
    return concat(count, ' ', noun, count == 1 ? "" : "s");
}

void Reasons::add_line(std::string text) {
    constexpr std::size_t most_lines = 20;
    if (const auto same = std::ranges::find(lines_, text, &Line::text); same != lines_.end()) {
        ++same->count;
    } else if (lines_.size() < most_lines) {
        lines_.push_back({std::move(text)});
    } else {
        ++left_out_;
    }
}

std::string Reasons::last_heard(const PeerState& peer) const {
    constexpr Time second(1'000'000'000);
    if (!peer.link.heard_ever) return "never heard from";
    return concat("last heard from ", std::max(now_ - peer.link.heard_at, Time()) / second, " s ago");
}

std::vector<std::string> Reasons::lines() const {
    std::vector<std::string> lines;
    lines.reserve(lines_.size() + 1);
    for (const Line& line : lines_)
        lines.push_back(line.count == 1 ? line.text : concat(line.text, " (", line.count, " times)"));
    if (left_out_ != 0) lines.push_back(concat("and ", left_out_, " more"));
    return lines;
}

void explain_peer(const PeerState& peer, Reasons& reasons) {
    const std::string name = name_of(peer.id);
    if (peer.failed()) {
        if (!Mover::is_idle(peer))
            reasons.note("the provider still holds a transfer with ", name, ", which has failed");
        return;
    }

    const auto& box = peer.outbox;
    if (box.waiting_for_credit && !box.backlog.empty()) {
        reasons.wait_on(peer, count_of(box.backlog_frames, "frame"), " waiting for credit from ", name);
    } else if (!box.backlog.empty() || !peer.control.records.empty() || peer.link.awaited != 0) {
        reasons.wait_on(peer, "frames are waiting for the provider to take them to ", name);
    }
    if (peer.send_credit.throttled()) reasons.wait_on(peer, "new sends are held back by the full backlog of ", name);
    if (peer.send_credit.frames_received() < box.flush_target) {
        reasons.wait_on(peer, "flush: ", count_of(box.flush_target - peer.send_credit.frames_received(), "frame"),
                        " not confirmed by ", name);
    }
    if (peer.tag_sends.held_up || !peer.tag_sends.waiting.empty())
        reasons.wait_on(peer, "the tagged budget is full for sends to ", name);
    if (peer.tag_receives.shortfall() != 0)
        reasons.note("the tagged budget is full here, and ", name, " waits for room in it");
    if (!Mover::is_idle(peer)) reasons.wait_on(peer, "large data is on its way to or from ", name);
    if (!peer.inbox.held.empty()) reasons.note("messages from ", name, " have come and wait for their handlers");
    if (peer.farewell.awaited) reasons.wait_on(peer, "close: no goodbye from ", name);
}

}  // namespace weft::detail
