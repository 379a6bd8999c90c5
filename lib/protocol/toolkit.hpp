#pragma once

#include "protocol/context.hpp"
#include "protocol/control.hpp"
#include "protocol/mover.hpp"
#include "protocol/notifier.hpp"
#include "protocol/offers.hpp"
#include "protocol/outbox.hpp"
#include "protocol/regions.hpp"

namespace weft::detail {

/// The lower parts of a worker's protocol, from which each kind of operation is built.
struct Toolkit {
    /// Calls `post()` while `room` more of the backlog's budget is set aside, for what will follow its item.
    template <class Post>
    bool with_room(std::size_t room, Origin origin, Post post) const {
        if (room != 0 && !context.backlog.admits(origin, room)) return false;
        context.backlog.take(room);
        const bool accepted = post();
        context.backlog.give_back(room);
        return accepted;
    }

    /// Posts an item whose operation ends as soon as it is accepted. False if it is not.
    bool post_and_end(PeerState& peer, const Item& item, const Completion& completion, Origin origin) const {
        if (!Notifier::wanted(completion)) [[likely]] {
            return outbox.post(peer, item, origin);
        }
        const auto post = [&] { return outbox.post(peer, item, origin); };
        if (!with_room(Notifier::footprint(completion), origin, post)) return false;
        Notifier::end_at_once(completion, callbacks);
        return true;
    }

    /// Tells a peer that what it offered is free, and whether it was fetched.
    void finish(PeerState& peer, std::uint64_t transfer, const Status& status, std::uint32_t marks = 0) const {
        const wire::Outcome outcome = status.failed() ? wire::Outcome::failed : wire::Outcome::arrived;
        control.post(peer, wire::Kind::finished, wire::Finished{transfer, outcome}, marks);
    }

    /// Done if an operation of the program's may be posted to what `find_member` gave for `destination`.
    Status check_post(const PeerState* peer, Peer destination, const Completion& completion, Origin origin) const {
        if (Status status = context.check_open(origin); !status.done()) return status;
        if (peer == nullptr) return context.no_member(destination);
        if (peer->failed()) return peer->failure;
        if (peer->openness != Openness::open && !context.still_takes(*peer, origin)) [[unlikely]] {
            return failure(Code::peer_failed, name_of(peer->id),
                           peer->outside.greeted ? " is leaving" : " has not joined yet");
        }
        return Notifier::wanted(completion) ? Notifier::check(completion) : Status();
    }

    /// Call for each operation that is accepted and pending, so that it can be cancelled or time out.
    [[nodiscard]] Deadlines::Timer follow(Notifier& notifier, OperationKind kind, std::uint64_t id) const {
        const OperationId operation{&context, id, static_cast<std::uint8_t>(kind)};
        notifier.name(operation);
        return notifier.wanted() ? context.deadlines.start(operation) : Deadlines::Timer();
    }

    /// Offers the memory of the operation that is being posted.
    Offered& offer(PeerState& peer, Parts parts, const Region* region = nullptr) const {
        return context.deadlines.apply() ? offers.in_frames(peer, parts, Regions::use(region))
                                         : offers.in_place(peer, parts, Regions::use(region));
    }

    /// A failure that nobody is told of is an error of the worker.
    void end(Notifier& notifier, const Status& status) const {
        if (!notifier.end(status, callbacks) && status.failed()) context.faults.report(status);
    }

    Context& context;
    Control& control;
    Outbox& outbox;
    Callbacks& callbacks;
    Offers& offers;
    Mover& mover;
    Regions& regions;
};

}  // namespace weft::detail
