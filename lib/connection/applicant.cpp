#include "connection/applicant.hpp"

#include "connection/connection.hpp"

#include <utility>

namespace weft::detail {
namespace {

// For each step. A client that was only slow tries again.
constexpr std::chrono::seconds patience_with_applicants{10};

}  // namespace

Applicant::Applicant(Desk& desk, Peer id, FileDescriptor socket, const std::optional<wire::Hello>& hello, Instant now)
    : Contact(desk, id),
      line_(std::make_unique<Line>(desk.epoll.get(), token(), std::move(socket))),
      deadline_(now + patience_with_applicants) {
    if (hello) challenge(*hello);
}

Contact::Next Applicant::advance(Instant now) {
    try {
        return step(now);
    } catch (const Error& error) {
        // Port scanners are not worth a word, either way.
        if (error.code() == Code::peer_failed || error.code() == Code::protocol_error) {
            desk().reception.log.info("dropped ", line_->remote().text(), ": ", error.what());
            return {};
        }
        desk().reception.log.warn("refused ", line_->remote().text(), ": ", error.what());
        const std::string_view cause = error.what();
        line_->send(wire::NoteKind::refusal, std::as_bytes(std::span(cause)));
        return {};
    }
}

Contact::Next Applicant::step(Instant now) {
    if (seat_ && seat_->peer->outside.greeted) {
        return {Pace::soon, std::make_unique<Connection>(desk(), id(), std::move(line_), std::move(seat_))};
    }
    if (const std::optional<Note> note = line_->receive()) {
        deadline_ = now + patience_with_applicants;
        if (seat_) note->refuse();
        if (!handshake_) return {take_hello(*note) ? Pace::now_and_then : Pace::over};

        const Introduction theirs = handshake_->check(*note);
        seat_ = std::make_unique<Seat>(desk());
        handshake_->admit(theirs, *line_, id(), *seat_);
        handshake_->introduce(*line_, *seat_);
    }
    if (now >= deadline_) fail(Code::peer_failed, seat_ ? "nothing came over the fabric" : "it was silent");
    return {seat_ ? Pace::soon : Pace::now_and_then};
}

// False if the client is another worker's.
bool Applicant::take_hello(const Note& note) {
    const auto hello = note.as<wire::Hello>(wire::NoteKind::hello);
    if ((hello.has_key == 0) != desk().reception.key.empty()) {
        fail(Code::refused, hello.has_key != 0 ? "the client has a WEFT_KEY, and the server has none"
                                               : "the server needs a key, and the client has no WEFT_KEY");
    }
    Entrance& entrance = desk().reception.entrance.value();
    const std::uint16_t worker = entrance.worker_for(hello);
    if (worker != desk().engine.peers().home().second.worker()) {
        entrance.refer(worker, {line_->release(), hello});
        return false;
    }
    challenge(hello);
    return true;
}

void Applicant::challenge(const wire::Hello& hello) {
    const wire::Nonce nonce = Handshake::make_nonce(desk());
    handshake_.emplace(desk(), Role::server, hello, nonce);
    line_->send(wire::NoteKind::challenge, wire::bytes_of(nonce));
}

}  // namespace weft::detail
