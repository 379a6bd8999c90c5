#include "local/neighbours.hpp"

#include "base/text.hpp"

#include <bit>
#include <cerrno>
#include <csignal>
#include <utility>

namespace weft::detail::local {

Neighbour::Neighbour(const Node& all, Place own, Place theirs) noexcept
    : place(theirs),
      peer(all.peer_at(theirs)),
      area(all.area_at(theirs)),
      in(all.area_at(own).lane_from(theirs)),
      out(area.lane_from(own)),
      in_mask(all.area_at(own).layout().slots - 1),
      out_mask(area.layout().slots - 1),
      frame_limit(area.layout().frame_limit) {}

Neighbours::Neighbours(std::shared_ptr<const Node> all, std::uint32_t worker)
    : all_(std::move(all)), place_(all_->own_place(worker)), own_(all_->area_at(place_)), states_(all_->size()) {}

Neighbour& Neighbours::create(Place place) {
    states_[place] = std::make_unique<Neighbour>(*all_, place_, place);
    return *known_.emplace_back(states_[place].get());
}

void Neighbours::ring(const Neighbour& neighbour) const noexcept {
    neighbour.area.callers()[place_ / 64].fetch_or(std::uint64_t{1} << (place_ % 64));
    if (neighbour.area.door().state.exchange(Door::State::rung) == Door::State::asleep) {
        bell().ring(all_->bell_at(neighbour.place));
    }
}

void Neighbours::answer_door() {
    own_.door().state.store(Door::State::awake);
    Place first = 0;
    for (std::atomic<std::uint64_t>& word : own_.callers()) {
        for (std::uint64_t bits = word.load() != 0 ? word.exchange(0) : 0; bits != 0; bits &= bits - 1) {
            const Place place = first + static_cast<Place>(std::countr_zero(bits));
            if (place >= states_.size()) break;
            Neighbour& caller = at(place);
            caller.recent = true;
            if (caller.watched || caller.gone) continue;
            watched_.push_back(&caller);
            caller.watched = true;
            caller.in.watched.store(true, std::memory_order_relaxed);
        }
        first += 64;
    }
}

bool Neighbours::unwatch(Neighbour& neighbour) noexcept {
    neighbour.in.watched.store(false);
    neighbour.watched = !neighbour.gone && (neighbour.has_arrival() || neighbour.has_returned_loan());
    if (neighbour.watched) neighbour.in.watched.store(true, std::memory_order_relaxed);
    return !neighbour.watched;
}

void Neighbours::sweep() noexcept {
    constexpr std::size_t kept_when_idle = 4;
    std::size_t count = watched_.size();
    std::erase_if(watched_, [&](Neighbour* neighbour) {
        const bool dropped = !std::exchange(neighbour->recent, false) && count > kept_when_idle && unwatch(*neighbour);
        if (dropped) --count;
        return dropped;
    });
}

bool Neighbours::fall_asleep() noexcept {
    std::erase_if(watched_, [](Neighbour* neighbour) { return unwatch(*neighbour); });
    if (!watched_.empty()) return false;
    const bool had_rung = bell().silence();
    Door::State state = Door::State::awake;
    if (own_.door().state.compare_exchange_strong(state, Door::State::asleep) || state == Door::State::asleep) {
        return true;
    }
    if (had_rung) bell().ring_own();  // another thread may sleep on it, and not have woken yet
    return false;
}

void Neighbours::rouse() const noexcept {
    std::atomic<Door::State>& state = own_.door().state;
    if (state.load() == Door::State::asleep && state.exchange(Door::State::rung) == Door::State::asleep) {
        bell().ring_own();
    }
}

// A child of fork keeps the bell of a dead process open, and a zombie keeps its id.
bool Neighbours::has_left(const Neighbour& neighbour) const noexcept {
    const pid_t process = all_->process_at(neighbour.place).segment.handle().process;
    return neighbour.area.door().closed.load() || (kill(process, 0) != 0 && errno == ESRCH) ||
           Bell::is_gone(all_->bell_at(neighbour.place));
}

Status Neighbours::departure(const Neighbour& neighbour) {
    return failure(Code::transport_error,
                   neighbour.area.door().closed.load() ? "it has shut down" : "its process has ended");
}

}  // namespace weft::detail::local
