#include "api/c/handles.hpp"

#include <string>

using namespace weft::detail::c;

weft_status weft_runtime_port(const weft_runtime* runtime, uint32_t* port) {
    return guarded([&] { need(port, "the place for the port") = need(runtime, "the runtime").runtime.port(); });
}

weft_status weft_connect(weft_worker* worker, const char* address, const weft_connect_options* options,
                         weft_peer* peer) {
    return guarded([&] {
        weft_peer& result = need(peer, "the place for the peer");
        const weft_connect_options given = read_options(options);
        weft::ConnectOptions chosen{.worker = std::nullopt, .completion = completion_of(given.completion)};
        if (given.any_worker == 0) chosen.worker = narrow<std::uint16_t>(given.worker, "the server's worker");
        if (given.timeout != 0) chosen.timeout = weft::Timeout(given.timeout);
        chosen.peer = reinterpret_cast<weft::Peer*>(&result);  // a Peer is the same single word
        worker_of(worker).connect(&need(address, "the address"), chosen);
    });
}

weft_status weft_disconnect(weft_worker* worker, weft_peer peer, const weft_disconnect_options* options) {
    return guarded([&] {
        const weft_disconnect_options given = read_options(options);
        weft::DisconnectOptions chosen{.completion = completion_of(given.completion)};
        if (given.timeout != 0) chosen.timeout = weft::Timeout(given.timeout);
        worker_of(worker).disconnect(from_c(peer), chosen);
    });
}

weft_status weft_on_join(weft_worker* worker, weft_join_callback callback, void* user) {
    return guarded([&] {
        worker_of(worker).on_join(if_given(callback, [=](const weft::Join& join) {
            callback(user, to_c(join.peer), std::string(join.address).c_str());
        }));
    });
}

weft_status weft_on_leave(weft_worker* worker, weft_leave_callback callback, void* user) {
    return guarded([&] {
        worker_of(worker).on_leave(if_given(callback, [=](weft::Peer peer, const weft::Status& status) {
            callback(user, to_c(peer), code_of(status), cause_of(status));
        }));
    });
}
