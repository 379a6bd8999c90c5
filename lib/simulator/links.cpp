#include "simulator/links.hpp"

#include "base/text.hpp"

#include <algorithm>

namespace weft::detail {
namespace {

// Roughly how long the failure detector takes between real hosts.
constexpr std::chrono::milliseconds time_to_find_death{300};
constexpr std::chrono::seconds time_to_find_cut{30};

}  // namespace

Links::Links(EventQueue& event_queue, const std::set<Cut>& cuts, std::uint32_t ranks, std::uint16_t workers,
             std::function<void(std::uint32_t)> wake_rank)
    : event_queue_(event_queue),
      cuts_(cuts),
      workers_(workers),
      wake_rank_(std::move(wake_rank)),
      endpoint_info_(std::size_t{ranks} * workers),
      closed_(endpoint_info_.size()),
      watchers_(endpoint_info_.size()),
      network_([&] {
          const std::uint64_t seed = event_queue.random()();
          return sim::Network(seed, sim::Quirks::from_seed(seed), *this, endpoint_info_.size());
      }()) {}

std::vector<std::unique_ptr<Transport>> Links::open(std::uint32_t rank, const Limits& limits) {
    std::vector<std::unique_ptr<Transport>> transports;
    for (std::size_t slot = std::size_t{rank} * workers_; transports.size() < workers_; ++slot) {
        endpoint_info_[slot] = {event_queue_.random()(), limits.receive, event_queue_.random()()};
        transports.push_back(network_.open_at(slot, limits.transport));
    }
    opened_ += workers_;
    return transports;
}

void Links::crash(std::uint32_t rank) noexcept {
    for (std::size_t worker = 0; worker < workers_; ++worker) network_.close(std::size_t{rank} * workers_ + worker);
}

bool Links::is_cut(std::size_t one, std::size_t other) const noexcept {
    return cuts_.contains({rank_of(std::min(one, other)), rank_of(std::max(one, other))});
}

void Links::carry(std::size_t from, std::size_t to, std::function<void(bool)> end) {
    Time& arrival = last_arrivals_[std::uint64_t{from} << 32U | to];
    arrival = std::max(arrival, event_queue_.after(event_queue_.frame_delay()));
    event_queue_.schedule(arrival, [this, from, to, end = std::move(end)]() mutable {
        if (!is_cut(from, to)) {
            end(true);
            return;
        }
        event_queue_.schedule(event_queue_.after(time_to_find_cut), [lose = std::move(end)] { lose(false); });
    });
}

void Links::monitor(std::size_t watcher, std::size_t peer) {
    if (watchers_[peer].insert(watcher).second) tell_if_gone(watcher, peer);
}

void Links::note_closed(std::size_t slot) {
    closed_[slot] = true;
    for (const std::size_t watcher : watchers_[slot]) tell_if_gone(watcher, slot);
}

void Links::note_cut(const Cut& cut) {
    for (const auto& [own, other] : {cut, Cut{cut.second, cut.first}}) {
        for (std::size_t peer = std::size_t{other} * workers_; rank_of(peer) == other; ++peer) {
            for (const std::size_t watcher : watchers_[peer]) {
                if (rank_of(watcher) == own) tell_if_gone(watcher, peer);
            }
        }
    }
}

void Links::tell_if_gone(std::size_t watcher, std::size_t peer) {
    const bool cut = is_cut(watcher, peer);
    if ((!cut && !closed_[peer]) || closed_[watcher]) return;
    const Time delay =
        cut ? Time(time_to_find_cut) : time_to_find_death / 2 + event_queue_.up_to(time_to_find_death / 2);
    event_queue_.schedule(event_queue_.after(delay), [this, watcher, peer, cut] {
        network_.report_gone(
            watcher, peer,
            {Code::transport_error, cut ? "its host no longer answers" : "its process has ended, or its runtime has"});
    });
}

}  // namespace weft::detail
