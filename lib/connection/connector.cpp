#include "connection/connector.hpp"

#include "base/host_port.hpp"
#include "base/quantity.hpp"
#include "connection/connection.hpp"

#include <utility>

namespace weft::detail {
namespace {

constexpr std::chrono::milliseconds between_rounds{50};
constexpr std::chrono::milliseconds between_fabric_checks{500};
constexpr std::chrono::seconds attempt_timeout{3};

}  // namespace

ServerAddress::ServerAddress(std::string_view text) : name(printable(trim(text))) {
    const HostPort parsed = HostPort::parse(text);
    if (parsed.host.empty() || parsed.port == 0) {
        fail(Code::invalid_argument, "cannot connect to ", quote(text), ": that needs a host, and a port above 0");
    }
    candidates = parsed.resolve();
}

/// Lets the program cancel the attempt, until the peer has joined.
class Connector::Connect final : public Op {
public:
    explicit Connect(Connector& of) noexcept : connector(&of) {}

    [[nodiscard]] std::string describe() const override { return name_of(connector->id()); }
    [[nodiscard]] bool can_abort(Code /*why*/) const noexcept override {
        return connector != nullptr && !connector->has_joined();
    }
    void on_abort(const Status& status) override { connector->abort(status); }

    Connector* connector;  // null once it has succeeded
};

Connector::Connector(ConnectionContext& context, Peer id, ServerAddress server, const ConnectOptions& options,
                     Instant deadline)
    : ConnectionStage(context, id),
      server_(std::move(server)),
      hello_{.worker = options.worker ? *options.worker : wire::Hello::any_worker,
             .has_key = context.shared.key().empty() ? 0U : 1U},
      timeout_(options.timeout),
      deadline_(deadline),
      op_(context.engine.ops().start<Connect>({.completion = &options.completion}, *this).id) {}

Connector::Connect* Connector::op() const noexcept {
    return context().engine.ops().find<Connect>(op_);
}

bool Connector::has_joined() const noexcept {
    return phase_ == Phase::checking_fabric && slot_->peer->connection.is_established;
}

ConnectionStage::Next Connector::advance(Instant now) {
    if (op() == nullptr) return {};
    if (has_joined()) return succeed();
    try {
        while (step(now)) {
        }
    } catch (const Error& error) {
        if (error.code() != Code::peer_failed) {
            abort(failure(error.code(), "cannot connect to ", server_.name, ": ",
                          context().shared.key().with_advice(error.what())));
            return {};
        }
        start_over(now, error.what());
    }
    if (now >= deadline_) {
        abort(failure(Code::timed_out, "cannot connect to ", server_.name, " within ", format_duration(timeout_), ": ",
                      obstacle()));
        return {};
    }
    const bool at_once = phase_ == Phase::checking_fabric || (phase_ == Phase::resting && next_try_ <= now);
    return {at_once ? Recheck::soon : Recheck::periodically};
}

// Returns true if another step may follow at once.
bool Connector::step(Instant now) {
    if (phase_ == Phase::resting) {
        if (now < next_try_) return false;
        const SocketAddress& address = server_.candidates[attempts_++ % server_.candidates.size()];
        control_ = std::make_unique<ControlSocket>(context().epoll.get(), token(), address);
        next_try_ = now + attempt_timeout;
        phase_ = Phase::connecting;
    }
    if (phase_ == Phase::connecting) {
        if (!control_->has_connected()) {
            if (now >= next_try_) fail(Code::peer_failed, "no answer");
            return false;
        }
        hello_.nonce = Handshake::make_nonce(context());
        control_->send(wire::ControlMessageKind::hello, wire::bytes_of(hello_));
        next_try_ = now + attempt_timeout;
        phase_ = Phase::awaiting_challenge;
    }
    if (phase_ == Phase::checking_fabric) {
        slot_->peer->failure.throw_if_failed();
        if (now >= next_try_) {
            context().engine.dynamic_peers().send_hello(*slot_->peer);
            next_try_ = now + between_fabric_checks;
        }
        // Do not read: whatever the server sends from here on belongs to the `Connection`.
        control_->check_open();
        return false;
    }
    const std::optional<ControlMessage> message = control_->receive();
    if (message) take(*message);
    // The server's worker that accepted this socket may be busy, and an idle one may accept the next attempt.
    if (phase_ == Phase::awaiting_challenge && now >= next_try_) fail(Code::peer_failed, obstacle());
    return message.has_value();
}

void Connector::take(const ControlMessage& message) {
    if (message.kind == wire::ControlMessageKind::refusal) {
        fail(Code::refused, printable(as_text(message.body)));
    }
    if (!handshake_) {
        handshake_.emplace(context(), Role::client, hello_,
                           message.as<wire::Nonce>(wire::ControlMessageKind::challenge));
        slot_ = std::make_unique<PeerSlot>(context());
        handshake_->send_endpoint_info(*control_, *slot_);
        phase_ = Phase::awaiting_endpoint_info;
    } else {
        handshake_->admit(handshake_->check(message), *control_, id(), *slot_);
        next_try_ = {};
        phase_ = Phase::checking_fabric;
    }
}

void Connector::start_over(Instant now, std::string_view cause) {
    last_cause_ = phase_ == Phase::checking_fabric ? concat(obstacle(), " (", cause, ')') : std::string(cause);
    const bool round_is_over = attempts_ % server_.candidates.size() == 0;
    next_try_ = round_is_over ? now + between_rounds : now;
    phase_ = Phase::resting;
    slot_.reset();
    handshake_.reset();
    control_.reset();
}

std::string Connector::obstacle() const {
    if (phase_ <= Phase::connecting) return last_cause_;
    if (phase_ != Phase::checking_fabric)
        return "something listens there and does not answer. A server must make progress.";
    return concat("the server answers over TCP, but not over ", context().transport.info().provider, " on ",
                  printable(context().transport.info().domain), ". A firewall may block the provider's own ports");
}

// The completion is queued like a callback, so that `on_join` has run before the program sees it.
ConnectionStage::Next Connector::succeed() {
    auto connection = std::make_unique<Connection>(context(), id(), std::move(control_), std::move(slot_));
    op()->connector = nullptr;
    context().engine.ops().finish_after_callbacks(op_, {});
    return {Recheck::soon, std::move(connection)};
}

void Connector::explain(Explanation& explanation) const {
    if (op() != nullptr) explanation.note("connecting to ", server_.name, ": ", obstacle());
}

void Connector::abort(const Status& status) {
    if (Connect* const connect = op()) context().engine.ops().finish(*connect, status);
}

}  // namespace weft::detail
