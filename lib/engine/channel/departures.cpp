#include "engine/channel/departures.hpp"

#include "engine/channel/outbox.hpp"
#include "engine/channel/records.hpp"

namespace weft::detail {

struct Departures::PeerDepartures final : ModuleState {
    static constexpr unsigned module = wire::channel::module;
    explicit PeerDepartures(const PeerState& /*peer*/) noexcept {}

    LinkedList<Departure> queue;  // in the order of their frames; only the first is resumed
    std::uint64_t left = 0;       // frames that are known to have left
};

class Departures::Departure final : public Op, public ListNode<Departure> {
public:
    explicit Departure(Departures& owner) noexcept : owner_(owner) {}

    [[nodiscard]] std::string describe() const override { return concat("a send to ", name_of(peer->id)); }
    void explain(Explanation& /*explanation*/) const override {}  // the channel explains the frames

    void resume() override {
        Ops& ops = owner_.ops_;
        const Link& link = owner_.link_;
        PeerState& to = *peer;
        auto& state = to.state<PeerDepartures>();
        while (!state.queue.empty()) {
            Departure& first = state.queue.front();
            if (!first.frames) first.frames = last_frame(to);
            if (!first.frames || (*first.frames > state.left &&
                                  (*first.frames > to.out.sent || link.has_awaited_before(to, *first.frames)))) {
                ops.watch(first);
                return;
            }
            state.left = *first.frames;
            ops.finish(first, to.failure);
        }
    }

    /// Empty while a fence is up, since the frames behind it have no numbers yet.
    static std::optional<std::uint64_t> last_frame(const PeerState& to) noexcept {
        return to.outbox.fenced == nullptr ? std::optional(Outbox::frames_accepted(to)) : std::nullopt;
    }

    std::optional<std::uint64_t> frames;  // that must have left

private:
    Departures& owner_;
};

OpId Departures::start(PeerState& peer, const Post& call) {
    return ops_.start<Departure>(call.spec(&peer, Scope::flush, Ops::footprint), *this).id;
}

void Departures::hold_callback(PeerState& peer, const Post& call) {
    const OpId id = start(peer, call);
    ops_.find<Departure>(id)->has_succeeded = true;
    follow_last_frame(id);
}

void Departures::follow_last_frame(OpId id) {
    auto* const departure = ops_.find<Departure>(id);
    if (departure == nullptr) return;
    PeerState& peer = *departure->peer;
    departure->frames = Departure::last_frame(peer);
    auto& queue = peer.state<PeerDepartures>().queue;
    if (queue.empty()) ops_.watch(*departure);
    queue.push_back(*departure);
}

}  // namespace weft::detail
