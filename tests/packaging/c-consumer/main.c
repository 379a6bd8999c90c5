// Each rank sends a number to the next, after a call that must fail.

#include <weft/weft.h>

#include <inttypes.h>
#include <stdio.h>

enum { number_id = 1 };

static void print_number(void* rank, const weft_message* message) {
    printf("%" PRIu32 " got %" PRIu32 "\n", *(const uint32_t*)rank, *(const uint32_t*)message->data);
}

static int pass_a_number(weft_runtime* runtime) {
    uint32_t rank = 0;
    uint32_t size = 0;
    weft_worker* worker = NULL;
    weft_group* group = NULL;
    // An exception is thrown and caught in the library, which needs the C++ runtime to have been linked.
    if (weft_runtime_worker(runtime, 1, &worker) != WEFT_INVALID_ARGUMENT) return 0;
    if (weft_runtime_rank(runtime, &rank) != WEFT_DONE || weft_runtime_size(runtime, &size) != WEFT_DONE) return 0;

    const uint32_t number = 100 + rank;
    return weft_runtime_worker(runtime, 0, &worker) == WEFT_DONE && weft_worker_group(worker, &group) == WEFT_DONE &&
           weft_on(group, number_id, print_number, &rank, NULL) == WEFT_DONE &&
           weft_send(group, weft_peer_of((rank + 1) % size, 0), number_id, &number, sizeof number, NULL) == WEFT_DONE &&
           weft_runtime_close(runtime) == WEFT_DONE;
}

int main(void) {
    weft_runtime* runtime = NULL;
    const int done = weft_runtime_create(NULL, &runtime) == WEFT_DONE && pass_a_number(runtime);
    if (!done) fprintf(stderr, "consumer: %s\n", weft_last_error());
    return weft_runtime_destroy(runtime) == WEFT_DONE && done ? 0 : 1;
}
