#include "runtime/timekeeper.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

constexpr std::chrono::milliseconds tick_period{90};  // a little less than the longest sleep

// A wait for a message from anybody names no peer. So each rank has some that mind it unasked, and what they find
// spreads with the failure of the job's collectives.
constexpr std::uint32_t successors_minded = 16;

}  // namespace

void Timekeeper::begin(Beacons* beacons, const Inquiry* inquiry, Log log) {
    const PeerTable& peers = engine_.peers();
    const std::uint32_t workers = peers.workers_per_rank();
    if (beacons != nullptr) lookout_.emplace(*beacons, workers, log);
    inquiry_ = inquiry;
    next_tick_ = Clock::roughly_now() + tick_period;
    for (std::uint32_t step = 1; step <= std::min(successors_minded, peers.size() / workers - 1); ++step) {
        mind((peers.self() + step * workers) % peers.size());
    }
}

std::size_t Timekeeper::act() {
    if (world != nullptr) {
        mind_newly_used();
        world->take_turn();
    }
    const Instant now = Clock::now();
    engine_.set_time(now.time_since_epoch());
    if (now >= next_tick_) tick(now);
    return engine_.expire();
}

void Timekeeper::tick(Instant now) {
    next_tick_ = now + tick_period;
    transport_.tick();
    mind_newly_used();
    engine_.check_silence();
    if (world == nullptr) engine_.check_refusals();
    if (inquiry_ != nullptr && inquiry_->has_been_made()) answer_inquiry();
    if (!lookout_) return;
    // A tick later than the evidence, so that what the peer had sent has been taken in.
    std::erase_if(absent_, [&](const Lookout::Absence& absence) { return bury(absence); });
    for (Lookout::Absence& absence : lookout_->look(now)) absent_.push_back(std::move(absence));
}

// False if frames of the rank's are still coming.
bool Timekeeper::bury(const Lookout::Absence& absence) {
    const std::uint32_t workers = engine_.peers().workers_per_rank();
    const PeerIndex first = absence.rank * workers;
    for (PeerIndex peer = first; peer < first + workers; ++peer) {
        const auto& link = engine_.peers().at(peer).link;
        if (link.heard_ever && engine_.time() - link.heard_at < tick_period / 2) return false;
    }
    for (PeerIndex peer = first; peer < first + workers; ++peer) engine_.note_departure(peer, absence.cause);
    return true;
}

void Timekeeper::mind(PeerIndex peer) {
    const Rank rank = engine_.peers().peer_at(peer).rank();
    if (rank == engine_.peers().home().second.rank() || transport_.mind(peer)) return;
    if (lookout_) lookout_->watch(rank.value());
}

void Timekeeper::mind_newly_used() {
    for (const PeerIndex peer : engine_.peers().take_newly_used()) mind(peer);
}

Reasons Timekeeper::explain() {
    Reasons reasons = engine_.explain();
    switchboard_.explain(reasons);
    return reasons;
}

void Timekeeper::answer_inquiry() {
    const Reasons reasons = explain();
    std::vector<std::string> lines = reasons.lines();
    if (engine_.peers().workers_per_rank() > 1) {
        for (std::string& line : lines) line = concat("worker ", engine_.peers().home().second.worker(), ": ", line);
    }
    std::exchange(inquiry_, nullptr)->answer(reasons.awaited(), lines);
}

Instant Timekeeper::prepare_to_sleep() {
    const Instant deadline(engine_.deadlines().next());
    if (world == nullptr) return std::min(deadline, switchboard_.next_alarm());
    mind_newly_used();
    return engine_.has_silence_limit() ? std::min(deadline, next_tick_) : deadline;
}

}  // namespace weft::detail
