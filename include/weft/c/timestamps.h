// The times at which messages were sent and received. They need the setting WEFT_TIMESTAMPS.

#ifndef WEFT_C_TIMESTAMPS_H
#define WEFT_C_TIMESTAMPS_H

#include <weft/c/base.h>

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C
#ifdef __cplusplus
extern "C" {
#endif

typedef int32_t weft_time_source;
enum {
    WEFT_SOURCE_HOST = 1,  ///< `CLOCK_MONOTONIC`.
    WEFT_SOURCE_NIC = 2    ///< The adapter's clock. No two adapters need agree.
};

typedef int32_t weft_moment;
enum {
    WEFT_MOMENT_POSTED = 1,        ///< Just before the message was handed to the provider.
    WEFT_MOMENT_ACKNOWLEDGED = 2,  ///< The receiving adapter's acknowledgement came back.
    WEFT_MOMENT_ENDED = 3,         ///< weft found that the send had ended.
    WEFT_MOMENT_ARRIVED = 4,       ///< The adapter took the message in.
    WEFT_MOMENT_NOTICED = 5        ///< weft found that the message had come.
};

/// All fields are zero if there is no timestamp.
typedef struct weft_timestamp {
    int64_t nanoseconds;
    weft_time_source source;
    weft_moment moment;
} weft_timestamp;

typedef struct weft_send_timestamps {
    weft_timestamp start;  ///< Posted.
    weft_timestamp end;    ///< Acknowledged or ended.
} weft_send_timestamps;

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)

#endif
