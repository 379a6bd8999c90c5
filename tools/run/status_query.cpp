#include "run/status_query.hpp"

#include <weft/detail/wait_graph.hpp>

#include <fmt/core.h>
#include <sys/socket.h>

#include <algorithm>
#include <optional>
#include <sstream>
#include <utility>

namespace tool::run {
namespace {

/// Reads one rank's answers, and adds the ranks that it waits for to `awaited`. Returns nothing if no worker has
/// answered.
std::optional<std::vector<std::string>> read_answers(int socket, std::set<std::uint32_t>& awaited) {
    constexpr std::size_t longest_answer = 65536;
    constexpr int most_answers = 1024;
    std::optional<std::vector<std::string>> reasons;
    std::string answer;
    for (int count = 0; count < most_answers; ++count) {
        answer.resize(longest_answer);
        const ssize_t size = recv(socket, answer.data(), answer.size(), MSG_DONTWAIT);
        if (size <= 0) break;
        answer.resize(static_cast<std::size_t>(size));
        std::ranges::replace_if(
            answer, [](unsigned char letter) { return letter != '\n' && (letter < ' ' || letter > '~'); }, '?');
        if (!reasons) reasons.emplace();

        std::istringstream lines(answer);
        std::string line;
        std::getline(lines, line);
        std::istringstream numbers(line);
        for (std::uint32_t rank = 0; numbers >> rank;) awaited.insert(rank);
        while (std::getline(lines, line)) reasons->push_back(line);
    }
    return reasons;
}

}  // namespace

Descriptor StatusQuery::add_rank() {
    SocketPair ends(SOCK_SEQPACKET);
    sockets_.push_back(std::move(ends.own));
    return std::move(ends.child);
}

void StatusQuery::ask() const noexcept {
    for (const Descriptor& socket : sockets_) send(socket.get(), "?", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

std::vector<std::string> StatusQuery::report(const std::vector<std::size_t>& ranks) const {
    std::vector<std::string> lines;
    std::vector<std::size_t> silent;
    weft::detail::WaitGraph graph;
    for (const std::size_t rank : ranks) {
        auto reasons = read_answers(sockets_[rank].get(), graph[static_cast<std::uint32_t>(rank)]);
        if (!reasons) {
            silent.push_back(rank);
            continue;
        }
        if (reasons->empty()) reasons->emplace_back("makes progress, and no operation is unfinished");
        for (const std::string& reason : *reasons) lines.push_back(fmt::format("rank {}: {}", rank, reason));
    }
    if (const auto cycle = weft::detail::find_cycle(graph); !cycle.empty())
        lines.push_back(weft::detail::describe_cycle(cycle));
    if (!silent.empty()) {
        std::string names = silent.size() == 1 ? "rank" : "ranks";
        for (const auto& rank : silent) names += fmt::format(" {}", rank);
        lines.push_back(fmt::format("no answer from {}: stopped, or making no progress in weft", names));
    }
    return lines;
}

}  // namespace tool::run
