#include "connection/pending_accept.hpp"

#include "connection/connection.hpp"

#include <utility>

namespace weft::detail {
namespace {

// The limit for each step of the handshake. A client that was merely slow connects again.
constexpr std::chrono::seconds handshake_step_timeout{10};

}  // namespace

PendingAccept::PendingAccept(ConnectionContext& context, Peer id, FileDescriptor socket,
                             const std::optional<wire::Hello>& hello, Instant now)
    : ConnectionStage(context, id),
      control_(std::make_unique<ControlSocket>(context.epoll.get(), token(), std::move(socket))),
      deadline_(now + handshake_step_timeout) {
    if (hello) challenge(*hello);
}

ConnectionStage::Next PendingAccept::advance(Instant now) {
    try {
        return step(now);
    } catch (const Error& error) {
        // A hang-up or garbage is most likely a port scanner, which gets neither a warning nor a reply.
        if (error.code() == Code::peer_failed || error.code() == Code::protocol_error) {
            context().shared.log.info("dropped ", control_->remote().text(), ": ", error.what());
            return {};
        }
        context().shared.log.warn("refused ", control_->remote().text(), ": ",
                                  context().shared.key().with_advice(error.what()));
        const std::string_view cause = error.what();
        control_->send(wire::ControlMessageKind::refusal, std::as_bytes(std::span(cause)));
        return {};
    }
}

ConnectionStage::Next PendingAccept::step(Instant now) {
    if (slot_ && slot_->peer->connection.is_established) {
        return {Recheck::soon, std::make_unique<Connection>(context(), id(), std::move(control_), std::move(slot_))};
    }
    if (const std::optional<ControlMessage> message = control_->receive()) {
        deadline_ = now + handshake_step_timeout;
        if (slot_) message->refuse();
        if (!handshake_) return {take_hello(*message) ? Recheck::periodically : Recheck::finished};

        const EndpointMessage theirs = handshake_->check(*message);
        slot_ = std::make_unique<PeerSlot>(context());
        handshake_->admit(theirs, *control_, id(), *slot_);
        handshake_->send_endpoint_info(*control_, *slot_);
    }
    if (now >= deadline_) fail(Code::peer_failed, slot_ ? "nothing came over the fabric" : "it was silent");
    return {slot_ ? Recheck::soon : Recheck::periodically};
}

// Returns false if the client asked for another worker, and its socket has been handed to that one.
bool PendingAccept::take_hello(const ControlMessage& message) {
    const auto hello = message.as<wire::Hello>(wire::ControlMessageKind::hello);
    if ((hello.has_key == 0) != context().shared.key().empty()) {
        fail(Code::refused, hello.has_key != 0 ? "the client needs a key, and the server has WEFT_AUTHENTICATION off"
                                               : "the server needs a key, and the client has WEFT_AUTHENTICATION off");
    }
    TcpListener& listener = context().shared.listener.value();
    const std::uint16_t worker = listener.worker_for(hello);
    if (worker != context().engine.peers().global_id().second.worker()) {
        listener.hand_off(worker, {control_->release(), hello});
        return false;
    }
    challenge(hello);
    return true;
}

void PendingAccept::challenge(const wire::Hello& hello) {
    const wire::Nonce nonce = Handshake::make_nonce(context());
    handshake_.emplace(context(), Role::server, hello, nonce);
    control_->send(wire::ControlMessageKind::challenge, wire::bytes_of(nonce));
}

}  // namespace weft::detail
