// Clients and servers. A connection joins a worker to a worker outside its job. The connection's `weft_peer` is valid
// only at this worker and is never reused. It works with every point-to-point operation, through the worker's own
// group. A runtime accepts clients if its options say where to listen.

#ifndef WEFT_C_CONNECTIONS_H
#define WEFT_C_CONNECTIONS_H

#include <weft/c/base.h>

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C
#ifdef __cplusplus
extern "C" {
#endif

typedef struct weft_connect_options {
    size_t struct_size;
    /// With a completion the call does not wait, and the peer can be used once the completion reports success.
    weft_completion completion;
    /// How many nanoseconds to keep trying, so that the client may start first. If it is not set, one minute.
    int64_t timeout;
    /// Which of the server's workers to connect to. If `any_worker` is not 0, the server picks one round-robin instead.
    uint32_t worker;
    uint32_t any_worker;
} weft_connect_options;

/// Connects to "host:port", where the host is a name, an IPv4 address or an IPv6 address in brackets. It fails with
/// `WEFT_REFUSED` or `WEFT_TIMED_OUT`. Looking up a name blocks, even with a completion.
WEFT_C_API weft_status weft_connect(weft_worker* worker, const char* address, const weft_connect_options* options,
                                    weft_peer* peer);

typedef struct weft_disconnect_options {
    size_t struct_size;
    /// Without a completion the call waits.
    weft_completion completion;
    /// After this many nanoseconds the connection is aborted. The default is `WEFT_CLOSE_TIMEOUT`, or a minute.
    int64_t timeout;
} weft_disconnect_options;

/// Ends a connection in order: every operation that either end had accepted is handled first. It is not an error if the
/// peer has already left.
WEFT_C_API weft_status weft_disconnect(weft_worker* worker, weft_peer peer, const weft_disconnect_options* options);

/// The strings are valid until the callback returns.
typedef void (*weft_join_callback)(void* user, weft_peer peer, const char* address);
typedef void (*weft_leave_callback)(void* user, weft_peer peer, weft_status status, const char* cause);

/// Runs at both ends of each new connection, before the handlers of its messages. Null removes the callback.
WEFT_C_API weft_status weft_on_join(weft_worker* worker, weft_join_callback callback, void* user);

/// Runs once for each peer that joined, after the handlers of its messages, with `WEFT_DONE` if it left in order.
/// Without a callback, which is the default, a failed connection is reported as `weft_on_error` describes.
WEFT_C_API weft_status weft_on_leave(weft_worker* worker, weft_leave_callback callback, void* user);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)

#endif
