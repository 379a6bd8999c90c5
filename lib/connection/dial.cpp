#include "connection/dial.hpp"

#include "base/host_port.hpp"
#include "base/quantity.hpp"
#include "connection/connection.hpp"

#include <utility>

namespace weft::detail {
namespace {

constexpr std::chrono::milliseconds between_rounds{50};
constexpr std::chrono::milliseconds between_greetings{500};
constexpr std::chrono::seconds patience_with_address{3};

}  // namespace

ServerAddress::ServerAddress(std::string_view text) : name(printable(trim(text))) {
    const HostPort parsed = HostPort::parse(text);
    if (parsed.host.empty() || parsed.port == 0) {
        fail(Code::invalid_argument, "cannot connect to ", quote(text), ": that needs a host, and a port above 0");
    }
    candidates = parsed.resolve();
}

Dial::Dial(Desk& desk, Peer id, ServerAddress server, const ConnectOptions& options, Instant deadline)
    : Contact(desk, id),
      server_(std::move(server)),
      hello_{.worker = options.worker ? *options.worker : wire::Hello::any_worker,
             .has_key = desk.reception.key.empty() ? 0U : 1U},
      timeout_(options.timeout),
      deadline_(deadline),
      notifier_(options.completion) {
    notifier_.name(desk.engine.name_dial(token()));
}

Contact::Next Dial::advance(Instant now) {
    if (phase_ == Phase::greeting && seat_->peer->outside.greeted) return succeed();
    try {
        while (step(now)) {
        }
    } catch (const Error& error) {
        if (error.code() != Code::peer_failed) {
            cut(failure(error.code(), "cannot connect to ", server_.name, ": ", error.what()));
            return {};
        }
        start_over(now, error.what());
    }
    if (now >= deadline_) {
        cut(failure(Code::timed_out, "cannot connect to ", server_.name, " within ", format_duration(timeout_), ": ",
                    obstacle()));
        return {};
    }
    const bool at_once = phase_ == Phase::greeting || (phase_ == Phase::resting && next_try_ <= now);
    return {at_once ? Pace::soon : Pace::now_and_then};
}

// True if another step may follow at once.
bool Dial::step(Instant now) {
    if (phase_ == Phase::resting) {
        if (now < next_try_) return false;
        const SocketAddress& address = server_.candidates[attempts_++ % server_.candidates.size()];
        line_ = std::make_unique<Line>(desk().epoll.get(), token(), address);
        next_try_ = now + patience_with_address;
        phase_ = Phase::connecting;
    }
    if (phase_ == Phase::connecting) {
        if (!line_->has_connected()) {
            if (now >= next_try_) fail(Code::peer_failed, "no answer");
            return false;
        }
        hello_.nonce = Handshake::make_nonce(desk());
        line_->send(wire::NoteKind::hello, wire::bytes_of(hello_));
        next_try_ = now + patience_with_address;
        phase_ = Phase::awaiting_challenge;
    }
    if (phase_ == Phase::greeting) {
        seat_->peer->failure.throw_if_failed();
        if (now >= next_try_) {
            desk().engine.outsiders().greet(*seat_->peer);
            next_try_ = now + between_greetings;
        }
        // What the server says once it has the greeting is for the connection.
        line_->check_open();
        return false;
    }
    const std::optional<Note> note = line_->receive();
    if (note) take(*note);
    // The worker that has accepted this may be busy, and another that is not may accept the next.
    if (phase_ == Phase::awaiting_challenge && now >= next_try_) fail(Code::peer_failed, obstacle());
    return note.has_value();
}

void Dial::take(const Note& note) {
    if (note.kind == wire::NoteKind::refusal) {
        fail(Code::refused, printable(as_text(note.body)));
    }
    if (!handshake_) {
        handshake_.emplace(desk(), Role::client, hello_, note.as<wire::Nonce>(wire::NoteKind::challenge));
        seat_ = std::make_unique<Seat>(desk());
        handshake_->introduce(*line_, *seat_);
        phase_ = Phase::awaiting_introduction;
    } else {
        handshake_->admit(handshake_->check(note), *line_, id(), *seat_);
        next_try_ = {};
        phase_ = Phase::greeting;
    }
}

void Dial::start_over(Instant now, std::string_view cause) {
    last_cause_ = phase_ == Phase::greeting ? concat(obstacle(), " (", cause, ')') : std::string(cause);
    const bool round_is_over = attempts_ % server_.candidates.size() == 0;
    next_try_ = round_is_over ? now + between_rounds : now;
    phase_ = Phase::resting;
    seat_.reset();
    handshake_.reset();
    line_.reset();
}

std::string Dial::obstacle() const {
    if (phase_ <= Phase::connecting) return last_cause_;
    if (phase_ != Phase::greeting) return "something listens there and does not answer. A server must make progress.";
    return concat("the server answers over TCP, but not over ", desk().transport.info().provider, " on ",
                  printable(desk().transport.info().domain), ". A firewall may block the provider's own ports");
}

// It ends as a callback, so that `on_join` has run by then.
Contact::Next Dial::succeed() {
    auto connection = std::make_unique<Connection>(desk(), id(), std::move(line_), std::move(seat_));
    desk().engine.callbacks().end_in_turn(std::move(notifier_), {});
    return {Pace::soon, std::move(connection)};
}

void Dial::explain(Reasons& reasons) const {
    reasons.note("connecting to ", server_.name, ": ", obstacle());
}

void Dial::cut(const Status& status) {
    notifier_.end(status, desk().engine.callbacks());
}

}  // namespace weft::detail
