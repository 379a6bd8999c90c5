#include <weft/worker.hpp>

#include "api/posting.hpp"

#include <utility>

// The public calls for clients and servers.
namespace weft {

using detail::Awaited;
using detail::ConnectionContext;
using detail::Engine;

Peer Worker::connect(std::string_view address, const ConnectOptions& options) {
    detail::refuse_in_simulation("connections");
    Peer peer;
    detail::post_or_finish(*core_, "connecting with no completion", Awaited::connection, options.completion,
                           [&](const Completion& chosen) {
                               const detail::Instant deadline = detail::deadline_after(options.timeout);
                               detail::ServerAddress server(address);
                               core_->use([&](Engine& engine) {
                                   if (!engine.is_open())
                                       detail::fail(Code::closed, "cannot connect: the runtime is closing or closed");
                                   peer = core_->connection_manager().connect(
                                       std::move(server), {options.worker, options.timeout, chosen}, deadline);
                                   if (options.peer != nullptr) *options.peer = peer;
                               });
                               wake();
                           });
    return peer;
}

void Worker::disconnect(Peer peer, const DisconnectOptions& options) {
    const Timeout timeout = options.timeout.value_or(core_->wait_settings().connection_close_timeout);
    detail::post_or_finish(*core_, "disconnecting with no completion", Awaited::connection, options.completion,
                           [&](const Completion& chosen) {
                               core_->use([&](Engine& engine) {
                                   if (engine.is_shut_down())
                                       detail::fail(Code::closed, "cannot disconnect: the runtime is closed");
                                   core_->connection_manager().disconnect(peer, detail::deadline_after(timeout),
                                                                          chosen);
                               });
                               wake();
                           });
}

void Worker::on_join(std::function<void(const Join&)> callback) {
    const auto lock = core_->guard();
    core_->connection_manager().context().on_join =
        callback ? std::make_shared<ConnectionContext::OnJoin>(std::move(callback)) : nullptr;
}

void Worker::on_leave(std::function<void(Peer, const Status&)> callback) {
    const auto lock = core_->guard();
    core_->connection_manager().context().on_leave =
        callback ? std::make_shared<ConnectionContext::OnLeave>(std::move(callback)) : nullptr;
}

}  // namespace weft
