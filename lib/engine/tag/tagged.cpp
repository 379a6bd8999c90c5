#include "engine/tag/tagged.hpp"

namespace weft::detail {

bool Tagged::on_message(const Received& received) {
    using wire::tag::Header;
    const Bytes item = received.item();
    const bool is_eager = received.kind() == wire::tag::eager && item.size() >= sizeof(Header);
    return (is_eager && receives.on_short(received.peer, wire::load<Header>(item.data()), received.subject(),
                                          item.subspan(sizeof(Header)), received.time)) ||
           on_any_message(received);
}

[[gnu::noinline]] bool Tagged::on_any_message(const Received& received) {
    using wire::tag::Header;
    PeerState& peer = received.peer;
    const auto arrive = [&](const Header& header, std::size_t size, bool is_rendezvous, Bytes data) {
        return receives.on_arrival({&peer, header, size, received.time, is_rendezvous}, received.subject(), data);
    };
    switch (received.kind()) {
        case wire::tag::eager:
            return received.decode_with_data<Header>(
                [&](const Header& header, Bytes payload) { return arrive(header, payload.size(), false, payload); });
        case wire::tag::first_fragment:
            return received.decode_with_data<wire::tag::FragmentedHeader>([&](const auto& first, Bytes data) {
                return data.size() < first.size && first.size <= tagged_copy_limit &&
                       arrive(first.header, first.size, false, data);
            });
        case wire::tag::fragment: return receives.on_fragment(peer, received.item());
        case wire::tag::rts:
            return received.decode_with_data<Header>([&](const Header& header, Bytes data) {
                const std::optional<Rts> rts = wire::take_all<Rts>(data);
                return rts && arrive(header, rts->size, true, data);
            });
        case wire::tag::withdraw:
            return received.decode<wire::tag::Number>(
                [&](wire::tag::Number source) { return receives.on_withdraw(peer, source.value); });
        default: return false;
    }
}

bool Tagged::on_control(const Received& received) {
    using wire::tag::Blocked;
    PeerState& peer = received.peer;
    return received.decode<wire::tag::Number>([&](wire::tag::Number number) {
        switch (received.kind()) {
            case wire::tag::credit_request: return receives.grants.on_request(peer, number.value);
            case wire::tag::credit_grant: sends.on_credit_grant(peer, number.value); return true;
            case wire::tag::grow: sends.on_grow(peer); return true;
            case wire::tag::blocked:
                if (number.value == 0 || number.value > static_cast<std::uint64_t>(Blocked::by_own_limit)) return false;
                receives.grants.on_blocked(peer, static_cast<Blocked>(number.value), is_in_collective_());
                return true;
            default: return false;
        }
    });
}

void Tagged::on_tick() {
    sends.report_blocked(peers_);
    if (!peers_.has_closing_peers) return;
    sends.end_abandoned();
    receives.end_abandoned();
}

void Tagged::on_group_removed(GroupId group) {
    if (peers_.stage != Stage::shut_down) receives.on_group_removed(group);
}

void Tagged::explain(Explanation& explanation) {
    receives.explain(explanation);
    peers_.for_each_used([&](const PeerState& peer) {
        const auto* const tags = peer.find_state<PeerTags>();
        if (tags == nullptr || peer.failed()) return;
        const std::string name = name_of(peer.id);
        if (tags->is_blocked || !tags->deferred.empty()) {
            explanation.wait_on(peer, "the tagged budget is full for sends to ", name);
        }
        if (tags->receive_credit.shortfall() != 0) {
            explanation.note("the tagged budget is full here, and ", name, " waits for room in it");
        }
        if (tags->fragmented.arrived != tags->fragmented.size) {
            explanation.wait_on(peer, "only a part of a tagged message has come from ", name);
        }
    });
}

}  // namespace weft::detail
