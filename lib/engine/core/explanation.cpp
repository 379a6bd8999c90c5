#include "engine/core/explanation.hpp"

#include <algorithm>

namespace weft::detail {

std::string count_of(std::size_t count, std::string_view noun) {
    return concat(count, ' ', noun, count == 1 ? "" : "s");
}

void Explanation::add_line(std::string text) {
    constexpr std::size_t most_lines = 20;
    if (const auto same = std::ranges::find(lines_, text, &Line::text); same != lines_.end()) {
        ++same->count;
    } else if (lines_.size() < most_lines) {
        lines_.push_back({std::move(text)});
    } else {
        ++left_out_;
    }
}

std::string Explanation::last_heard(const PeerState& peer) const {
    constexpr Time second(1'000'000'000);
    if (!peer.liveness.heard_ever) return "never heard from";
    return concat("last heard from ", std::max(now_ - peer.liveness.heard_at, Time()) / second, " s ago");
}

std::vector<std::string> Explanation::lines() const {
    std::vector<std::string> lines;
    lines.reserve(lines_.size() + 1);
    for (const Line& line : lines_)
        lines.push_back(line.count == 1 ? line.text : concat(line.text, " (", line.count, " times)"));
    if (left_out_ != 0) lines.push_back(concat("and ", left_out_, " more"));
    return lines;
}

}  // namespace weft::detail
