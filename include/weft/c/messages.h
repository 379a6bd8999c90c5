// Active messages. Those from one worker to another are handled in the order sent.

#ifndef WEFT_C_MESSAGES_H
#define WEFT_C_MESSAGES_H

#include <weft/c/base.h>
#include <weft/c/timestamps.h>

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C
#ifdef __cplusplus
extern "C" {
#endif

/// What a handler gets. All of it is valid until the handler returns.
typedef struct weft_message {
    size_t struct_size;
    weft_peer source;
    const void* data;  ///< 8-byte aligned, unless it was placed.
    size_t size;
    uint32_t immediate;
    uint32_t has_immediate;
    uint32_t id;      ///< The handler's.
    uint32_t placed;  ///< Not 0 if `data` is the memory that the placement callback named.
    const void* internal;
} weft_message;

typedef void (*weft_handler)(void* user, const weft_message* message);

/// A payload over the eager limit, which is still with its sender.
typedef struct weft_offer {
    size_t struct_size;
    weft_peer source;
    size_t size;
    uint32_t immediate;
    uint32_t has_immediate;
} weft_offer;

/// Where an offer goes. The memory is weft's until the message's handler runs, or its failure is reported.
typedef struct weft_placement {
    size_t struct_size;
    void* data;                 ///< Room for the offer's size. Left null, it rejects the message and fails its send.
    const weft_region* region;  ///< If not null, it holds all of that room.
} weft_placement;

/// Called in the order sent, but perhaps before the handlers of earlier large messages, since several arrive at once.
typedef void (*weft_placer)(void* user, const weft_offer* offer, weft_placement* placement);

typedef struct weft_handler_options {
    size_t struct_size;
    /// Gets the handler's user pointer. Without it weft allocates the memory for large payloads.
    weft_placer place;
} weft_handler_options;

/// Registers a handler for an id from 0 to 65535 that is free. Nothing is handled before the worker first makes
/// progress. From then on a message with no handler is an error, so register before a peer can learn of the id.
WEFT_C_API weft_status weft_on(weft_group* group, uint32_t id, weft_handler handler, void* user,
                               const weft_handler_options* options);

/// Removes a handler and frees its id. Not from a handler or callback.
WEFT_C_API weft_status weft_off(weft_group* group, uint32_t id);

/// When the message came, however long it then waited for its handler, which must still be running. For a large one,
/// when its offer came.
WEFT_C_API weft_status weft_message_timestamp(const weft_message* message, weft_timestamp* timestamp);

typedef struct weft_lease weft_lease;

/// Keeps a payload beyond its handler, which must still be running. It is then at `*data`, which may differ from the
/// message's. When leases hold all the memory that they may, this answers `WEFT_OUT_OF_MEMORY`: make a copy instead.
WEFT_C_API weft_status weft_lease_create(const weft_message* message, weft_lease** lease, const void** data);

/// On any thread, even after the runtime is gone.
WEFT_C_API weft_status weft_lease_destroy(weft_lease* lease);

typedef struct weft_send_options {
    size_t struct_size;
    /// With a completion, a payload over the eager limit is read in place. Without one, the payload is the caller's
    /// again when the call returns: a plain call waits for that, and a `try_` call or a handler's makes a copy.
    weft_completion completion;
    /// Holds all of the payload.
    const weft_region* region;
    /// Travels with the message, if `has_immediate` is not 0.
    uint32_t immediate;
    uint32_t has_immediate;
    /// If not null, it is filled in when the send ends well, and the message is never packed with others. With no
    /// completion a plain call waits, and a `try_` call or a handler's fails.
    weft_send_timestamps* timestamps;
    /// In nanoseconds, from the call. The operation then ends as `WEFT_TIMED_OUT`. 0 is none.
    int64_t timeout;
} weft_send_options;

/// With null options, a small message is packed at the cost of this call and a copy.
WEFT_C_API weft_status weft_send(weft_group* group, weft_peer peer, uint32_t id, const void* data, size_t size,
                                 const weft_send_options* options);
WEFT_C_API weft_status weft_try_send(weft_group* group, weft_peer peer, uint32_t id, const void* data, size_t size,
                                     const weft_send_options* options);

/// The parts arrive as one payload.
WEFT_C_API weft_status weft_send_parts(weft_group* group, weft_peer peer, uint32_t id, const weft_bytes* parts,
                                       size_t count, const weft_send_options* options);
WEFT_C_API weft_status weft_try_send_parts(weft_group* group, weft_peer peer, uint32_t id, const weft_bytes* parts,
                                           size_t count, const weft_send_options* options);

/// Payloads up to this size are copied into frames. Larger ones are fetched by the receiver.
WEFT_C_API weft_status weft_eager_limit(const weft_worker* worker, weft_peer peer, size_t* size);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)

#endif
