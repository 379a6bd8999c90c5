#include "common/team.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace tool {
namespace {

constexpr weft::Message<weft::Bytes> share{first_reserved_id};

[[noreturn]] void throw_out_of_step() {
    throw std::runtime_error("the server and a client are out of step. Run the same build of this tool at both ends.");
}

}  // namespace

weft::Job Team::as_job() {
    return {weft::Rank(role_), size_, [this](weft::Bytes mine, std::span<std::byte> all) { allgather(mine, all); }};
}

// The collectives are posted and then waited for, so that another thread can interrupt them.
void JobTeam::barrier() {
    weft::Request request;
    waiter().worker().barrier({.completion = request});
    waiter().await(request);
}

void JobTeam::allgather(weft::Bytes mine, std::span<std::byte> all) {
    weft::Request request;
    waiter().worker().allgather(mine, all, {.completion = request});
    waiter().await(request);
}

StarTeam::StarTeam(Waiter& waiter, std::uint32_t role, std::uint32_t server, std::vector<weft::Peer> peers)
    : Team(waiter, role, peers.size()), server_(server), peers_(std::move(peers)) {
    waiter.worker().on(share, [this](weft::Peer source, weft::Bytes bytes) {
        if (talks_to(source) && !arrived_.try_emplace(source, bytes.begin(), bytes.end()).second) throw_out_of_step();
    });
    waiter.worker().on_leave([this](weft::Peer peer, const weft::Status& status) {
        if (!talks_to(peer) || (leaving_ && status.done())) return;
        throw_lost(peer == peers_[server_] ? "the server" : "a client", status);
    });
}

bool StarTeam::talks_to(weft::Peer peer) const {
    return std::find(peers_.begin(), peers_.end(), peer) != peers_.end();
}

void StarTeam::take(weft::Peer source, std::span<std::byte> into) {
    const auto entry = arrived_.extract(source);
    if (entry.empty() || entry.mapped().size() != into.size()) throw_out_of_step();
    std::copy(entry.mapped().begin(), entry.mapped().end(), into.begin());
}

// Clients send first, so no client receives a message before it has registered its handler.
void StarTeam::allgather(weft::Bytes mine, std::span<std::byte> all) {
    weft::Worker& worker = waiter().worker();
    if (role() != server_) {
        worker.send(peers_[server_], share, mine);
        waiter().until([this] { return !arrived_.empty(); });
        take(peers_[server_], all);
        return;
    }
    waiter().until([this] { return arrived_.size() == size() - 1; });
    const auto part_of = [&](std::uint32_t member) { return all.subspan(member * mine.size(), mine.size()); };
    std::copy(mine.begin(), mine.end(), part_of(server_).begin());
    for (std::uint32_t client = 0; client < size(); ++client) {
        if (client != server_) take(peers_[client], part_of(client));
    }
    for (std::uint32_t client = 0; client < size(); ++client) {
        if (client != server_) worker.send(peers_[client], share, weft::Bytes(all));
    }
    worker.push();
}

void StarTeam::leave() {
    leaving_ = true;
    barrier();
}

void throw_lost(const char* whom, const weft::Status& status) {
    throw std::runtime_error(
        fmt::format("lost {}: {}", whom, status.done() ? "it left before the test was over" : status.message()));
}

}  // namespace tool
