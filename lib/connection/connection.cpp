#include "connection/connection.hpp"

#include <algorithm>
#include <utility>

namespace weft::detail {

Connection::Connection(Desk& desk, Peer id, std::unique_ptr<Line> line, std::unique_ptr<Seat> seat)
    : Contact(desk, id),
      line_(std::move(line)),
      seat_(std::move(seat)),
      peer_(*seat_->peer),
      address_(line_->remote().text()) {
    desk.reception.log.info(name_of(id), " has joined, at ", address_);
    const auto joined = [&desk, id, address = address_](const Status& /*status*/) {
        try {
            if (const auto callback = desk.on_join) (*callback)({id, address});
        } catch (...) {
            desk.engine.faults().report(std::current_exception());
        }
        desk.engine.outsiders().announce(id);
    };
    desk.engine.callbacks().push(joined, {});
}

Contact::Next Connection::advance(Instant now) {
    if (line_) {
        Status lost;
        try {
            listen();
        } catch (const Error& error) {
            lost = failure(Code::peer_failed, name_of(id()), " at ", address_, " has failed: ", error.what());
        }
        if (leaving_ && !lost.failed() && !peer_.failed()) compare_tallies();

        if (said_bye_ && heard_bye_) {
            end({});
        } else if (lost.failed() || peer_.failed()) {
            end(lost.failed() ? lost : peer_.failure);
        } else if (now >= deadline_) {
            end(failure(Code::timed_out, name_of(id()), " at ", address_, " did not leave in time, and was cut off"));
        } else {
            return {leaving_ ? Pace::soon : Pace::never};
        }
    }
    // The engine ends the peer's operations in its next turn, and their callbacks come first too.
    if (Outsiders::has_input(peer_) || !peer_.outside.buried) return {Pace::soon};
    tell_program();
    return {};
}

void Connection::listen() {
    constexpr int most_at_once = 16;
    for (int count = 0; count < most_at_once; ++count) {
        const std::optional<Note> note = line_->receive();
        if (!note) return;
        switch (note->kind) {
            case wire::NoteKind::leaving: begin_leaving(Openness::to_replies); break;
            case wire::NoteKind::tally: theirs_ = note->as<wire::Tally>(wire::NoteKind::tally); break;
            case wire::NoteKind::bye: heard_bye_ = true; break;
            default: note->refuse();
        }
    }
}

bool Connection::leave(Instant deadline, const Completion& completion) {
    if (Notifier::wanted(completion)) waiting_.emplace_back(completion);
    if (outcome_.failed()) fail_waiting();
    deadline_ = std::min(deadline_, deadline);
    if (line_ && !leaving_) {
        line_->send(wire::NoteKind::leaving);
        begin_leaving(Openness::to_handlers);
    }
    return true;
}

void Connection::explain(Reasons& reasons) const {
    if (line_ && leaving_) reasons.wait_on(peer_, "leaving: no goodbye from ", name_of(id()));
}

void Connection::begin_leaving(Openness openness) {
    if (!std::exchange(leaving_, true)) desk().engine.outsiders().restrict(peer_, openness);
}

void Connection::compare_tallies() {
    Outsiders& outsiders = desk().engine.outsiders();
    if (!peer_.outside.announced || !outsiders.is_settled(peer_)) return;
    const wire::Tally tally{peer_.send_credit.frames_sent(), peer_.receive_credit.received()};
    if (std::exchange(ours_, tally) != tally) line_->send(wire::NoteKind::tally, wire::bytes_of(tally));
    if (said_bye_ || theirs_ != wire::Tally{tally.handled, tally.sent}) return;
    outsiders.restrict(peer_, Openness::shut);
    peer_.outside.has_everything = true;
    line_->send(wire::NoteKind::bye);
    said_bye_ = true;
}

void Connection::end(const Status& outcome) {
    outcome_ = outcome;
    line_.reset();
    const Status gone = outcome.code() == Code::peer_failed
                            ? outcome
                            : failure(Code::peer_failed, name_of(id()), outcome.done() ? " has left" : " was cut off");
    desk().engine.outsiders().end(peer_, gone);
    if (outcome.failed()) fail_waiting();
}

// They must not wait for what is still being fetched from the peer.
void Connection::fail_waiting() {
    outcome_is_known_ = outcome_is_known_ || !waiting_.empty();
    for (Notifier& notifier : std::exchange(waiting_, {})) notifier.end(outcome_, desk().engine.callbacks());
}

void Connection::tell_program() {
    Desk& shared = desk();
    shared.reception.log.info(outcome_.done() ? name_of(id()) + " has left" : std::string(outcome_.message()));
    const auto left = [&shared, id = id(), known = outcome_is_known_](const Status& outcome) {
        if (const auto callback = shared.on_leave) {
            (*callback)(id, outcome);
        } else if (!known) {
            outcome.throw_if_failed();
        }
    };
    shared.engine.callbacks().push(left, outcome_);
    for (Notifier& notifier : waiting_) shared.engine.callbacks().end_in_turn(std::move(notifier), outcome_);
}

void Connection::cut(const Status& status) {
    if (line_) {
        outcome_is_known_ = true;
        end(status);
    }
    tell_program();
}

}  // namespace weft::detail
