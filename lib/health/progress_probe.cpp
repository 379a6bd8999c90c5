#include "health/progress_probe.hpp"

#include "base/tcp.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <utility>

namespace weft::detail {
namespace {

constexpr std::size_t datagrams_in_tick = 64;
constexpr unsigned rounds_for_evidence = 100;

}  // namespace

std::vector<PeerIndex> ProgressProbe::tick(std::span<const PeerIndex> unreached) {
    ++monitor_ports_.ticks_of(self_ % workers_per_rank_);
    answer_questions();

    // A large job may take long to make all of its connections, so any success starts the count again.
    if (std::exchange(unreached_, unreached.size()) > unreached.size()) asked_.clear();
    if (unreached.empty()) socket_.reset();

    std::vector<PeerIndex> found;
    Datagram answer;
    for (std::size_t left = datagrams_in_tick; socket_ && left != 0; --left) {
        if (recv(socket_->get(), &answer, sizeof(answer), 0) != sizeof(answer)) break;
        const auto asked = asked_.find(answer.worker);
        if (answer.job != job_ || asked == asked_.end()) continue;
        Progress& progress = asked->second;
        if (std::exchange(progress.ticks, answer.ticks) != answer.ticks) ++progress.rounds;
    }
    for (const PeerIndex peer : unreached.first(std::min(unreached.size(), datagrams_in_tick))) {
        asked_[peer].rounds < rounds_for_evidence ? ask(peer) : found.push_back(peer);
    }
    return found;
}

void ProgressProbe::ask(PeerIndex peer) {
    const SocketAddress& port = monitor_ports_.of(peer / workers_per_rank_);
    if (!socket_) {
        const int opened = open_udp_socket(port.host);
        if (opened < 0) return;
        socket_.emplace(opened, "socket");
    }
    const Datagram question{job_, peer};
    const std::string address = port.encode();
    sendto(socket_->get(), &question, sizeof(question), 0, reinterpret_cast<const sockaddr*>(address.data()),
           static_cast<socklen_t>(address.size()));
}

void ProgressProbe::answer_questions() {
    const int socket = monitor_ports_.datagram_socket();
    for (std::size_t left = datagrams_in_tick; socket >= 0 && left != 0; --left) {
        Datagram datagram;
        sockaddr_storage from{};
        socklen_t size = sizeof(from);
        const ssize_t got = recvfrom(socket, &datagram, sizeof(datagram), 0, reinterpret_cast<sockaddr*>(&from), &size);
        if (got < 0) return;
        // An answer has ticks, so two ports can never be made to answer each other.
        if (got != sizeof(datagram) || datagram.job != job_ || datagram.ticks != 0) continue;
        datagram.ticks = monitor_ports_.ticks_of(datagram.worker % workers_per_rank_);
        if (datagram.ticks != 0)
            sendto(socket, &datagram, sizeof(datagram), 0, reinterpret_cast<sockaddr*>(&from), size);
    }
}

}  // namespace weft::detail
