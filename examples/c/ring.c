// Each rank offers the next one a table, by sending its descriptor. That rank fetches the table, and all add up what
// they got.  weft-run -n 4 ring

#include <weft/weft.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { table_ready = 1 };  // a handler id, the same in every process
enum { entries = 1000 };

typedef struct {
    weft_worker* worker;
    weft_peer source;
    int64_t table[entries];
    bool complete;
} Copy;

static void fail(const char* cause) {
    fprintf(stderr, "ring: %s\n", cause);
    _Exit(EXIT_FAILURE);
}

static void check(weft_status status) {
    if (status > WEFT_RETRY) fail(weft_last_error());
}

static void on_fetched(void* user, weft_status status, const char* cause) {
    if (status != WEFT_DONE) fail(cause);
    ((Copy*)user)->complete = true;
}

// A handler may post, but not wait, so it gives the get a callback.
static void on_table_ready(void* user, const weft_message* message) {
    Copy* copy = user;
    if (message->size != sizeof(weft_descriptor)) fail("the message is not a descriptor");
    copy->source = message->source;
    const weft_get_options options = {.struct_size = sizeof options,
                                      .completion = {.callback = on_fetched, .user = copy}};
    check(weft_get(copy->worker, message->data, 0, copy->table, sizeof copy->table, &options));
}

static bool is_complete(void* user) {
    return ((const Copy*)user)->complete;
}

int main(void) {
    weft_runtime* runtime = NULL;
    weft_worker* worker = NULL;
    weft_group* job = NULL;
    uint32_t rank = 0;
    uint32_t size = 0;
    check(weft_runtime_create(NULL, &runtime));  // finds its launcher, and picks a provider
    check(weft_runtime_rank(runtime, &rank));
    check(weft_runtime_size(runtime, &size));
    check(weft_runtime_worker(runtime, 0, &worker));
    check(weft_worker_group(worker, &job));

    Copy copy = {.worker = worker};
    check(weft_on(job, table_ready, on_table_ready, &copy, NULL));

    int64_t table[entries];
    for (int entry = 0; entry < entries; ++entry) table[entry] = (int64_t)rank * entries + entry;
    weft_region* region = NULL;
    weft_descriptor descriptor;
    check(weft_region_create(worker, table, sizeof table, NULL, &region));
    check(weft_region_descriptor(region, &descriptor));
    check(weft_send(job, weft_peer_of((rank + 1) % size, 0), table_ready, &descriptor, sizeof descriptor, NULL));
    check(weft_wait_until(worker, is_complete, &copy, WEFT_FOREVER));

    int64_t sum = 0;
    int64_t total = 0;
    for (int entry = 0; entry < entries; ++entry) sum += copy.table[entry];
    check(weft_allreduce(job, WEFT_SUM, WEFT_INT64, &sum, &total, 1, NULL));
    printf("ring: rank %" PRIu32 " got %" PRId64 " of %" PRId64 " from rank %" PRIu32 "\n", rank, sum, total,
           weft_peer_rank(copy.source));

    check(weft_region_destroy(region));
    check(weft_runtime_close(runtime));
    check(weft_runtime_destroy(runtime));
    return 0;
}
