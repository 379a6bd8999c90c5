#pragma once

#include "base/list.hpp"
#include "local/node.hpp"

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

namespace weft::detail::local {

/// A frame that its receiver reads where it lies, in the sender's area.
struct Loan {
    std::uint64_t id = 0;
    std::uint64_t slot = 0;  // counted from the lane's first
    Operation* operation = nullptr;
    Loan* next = nullptr;
};

/// What a worker knows of another on its host.
struct Neighbour {
    Neighbour(const Node& all, Place own, Place theirs) noexcept;

    [[nodiscard]] Slot& next_in() const noexcept { return Area::slots_of(in)[received & in_mask]; }
    [[nodiscard]] bool has_arrival() const noexcept {
        return SlotHeader::unpack(next_in().header.load()).turn == static_cast<std::uint8_t>(received + 1);
    }
    [[nodiscard]] bool has_returned_loan() const noexcept {
        return !loans.empty() && out.consumed.load() > loans.front()->slot;
    }

    Place place;
    PeerIndex peer;
    Area area;
    Lane& in;
    Lane& out;
    std::uint32_t in_mask;
    std::uint32_t out_mask;
    std::uint32_t frame_limit;
    std::uint64_t received = 0;
    std::uint64_t sent = 0;
    std::uint64_t known_consumed = 0;
    List<Loan> loans;

    bool watched = false;
    bool recent = false;  // something has come since the last sweep
    bool minded = false;  // its end is news even if it was never used
    bool gone = false;
    std::uint16_t claims_in_use = 0;  // a bit for each
    Time identity_checked{};
};

/// A worker's neighbours, and how they get each other's attention. A worker polls only those that it watches: a few,
/// and any that are busy. The others ring at its door, which costs them more and is one word for it to poll.
///
/// Each side stores before it loads, all sequentially consistent, so at least one sees the other: a sender publishes
/// and then reads `watched`, and a receiver clears `watched` and then looks again. The door's state works the same way.
class Neighbours {
public:
    Neighbours(std::shared_ptr<const Node> all, std::uint32_t worker);

    [[nodiscard]] const Node& all() const noexcept { return *all_; }
    [[nodiscard]] const Area& own() const noexcept { return own_; }
    [[nodiscard]] const Bell& bell() const noexcept { return all_->own_bell(place_); }

    /// Null if the peer is not on this host.
    Neighbour* find(PeerIndex peer) {
        if (last_found_ != nullptr && last_found_->peer == peer) return last_found_;
        const Place place = all_->place_of(peer);
        return place == Node::nowhere ? nullptr : last_found_ = &at(place);
    }

    /// Those that have been used, in the order of their first use.
    [[nodiscard]] const std::vector<Neighbour*>& known() const noexcept { return known_; }

    /// Call after a store that the neighbour should see, which is sequentially consistent or has such a fence behind
    /// it.
    void notify(const Neighbour& neighbour) const noexcept {
        if (!neighbour.out.watched.load()) [[unlikely]] {
            ring(neighbour);
        }
    }

    /// Those to look at in this poll. Using a neighbour does not change the list.
    const std::vector<Neighbour*>& to_poll() {
        if (own_.door().state.load(std::memory_order_relaxed) == Door::State::rung) [[unlikely]] {
            answer_door();
        }
        return watched_;
    }

    /// Stops watching those that have been idle since the last call, but for a few.
    void sweep() noexcept;

    /// False if something has come. Otherwise the bell will tell when it does.
    bool fall_asleep() noexcept;

    /// For work that only a poll will do, in case the thread that polls is another one, and asleep.
    void rouse() const noexcept;

    /// Whether it has shut down or died. It takes system calls.
    [[nodiscard]] bool has_left(const Neighbour& neighbour) const noexcept;
    static Status departure(const Neighbour& neighbour);

private:
    Neighbour& at(Place place) { return states_[place] ? *states_[place] : create(place); }
    Neighbour& create(Place place);
    void ring(const Neighbour& neighbour) const noexcept;
    void answer_door();
    static bool unwatch(Neighbour& neighbour) noexcept;

    std::shared_ptr<const Node> all_;
    Place place_;
    Area own_;
    std::vector<std::unique_ptr<Neighbour>> states_;
    std::vector<Neighbour*> known_;
    std::vector<Neighbour*> watched_;
    Neighbour* last_found_ = nullptr;
};

}  // namespace weft::detail::local
