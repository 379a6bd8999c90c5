// For jobs of one rank.

#include "check.h"

static void ignore(void* user, const weft_message* message) {
    (void)user;
    (void)message;
}

static bool always(void* user) {
    (void)user;
    return true;
}

#define NO_RUNTIME(call) REFUSES(call, "the runtime is null")
#define NO_WORKER(call) REFUSES(call, "the worker is null")
#define NO_GROUP(call) REFUSES(call, "the group is null")
#define IS_NULL(call) REFUSES(call, " is null")

static void pass_null_handles(void) {
    uint32_t number = 0;
    weft_peer peer = 0;
    size_t size = 0;
    bool answer = false;
    const char* name = NULL;
    weft_worker* worker = NULL;
    weft_group* group = NULL;
    weft_region* region = NULL;
    weft_descriptor descriptor = {{0}};
    weft_claim claim = {{0}};
    const weft_match match = {0};

    NO_RUNTIME(weft_runtime_close(NULL));
    NO_RUNTIME(weft_runtime_rank(NULL, &number));
    NO_RUNTIME(weft_runtime_size(NULL, &number));
    NO_RUNTIME(weft_runtime_provider(NULL, &name));
    NO_RUNTIME(weft_runtime_worker(NULL, 0, &worker));

    NO_WORKER(weft_worker_group(NULL, &group));
    NO_WORKER(weft_worker_self(NULL, &peer));
    NO_WORKER(weft_worker_fd(NULL, &(int){0}));
    NO_WORKER(weft_on_error(NULL, NULL, NULL));
    NO_WORKER(weft_eager_limit(NULL, 0, &size));
    NO_WORKER(weft_progress(NULL, NULL));
    NO_WORKER(weft_wait(NULL, NULL, WEFT_NO_WAIT));
    NO_WORKER(weft_wait_until(NULL, always, NULL, WEFT_NO_WAIT));
    NO_WORKER(weft_wait_until_on(&worker, 1, always, NULL, WEFT_NO_WAIT));
    NO_WORKER(weft_wake(NULL));
    NO_WORKER(weft_push(NULL));
    NO_WORKER(weft_flush(NULL, WEFT_NO_WAIT));
    NO_WORKER(weft_quiesce(NULL, WEFT_FOREVER));
    NO_WORKER(weft_arm(NULL, &answer));
    NO_WORKER(weft_start_thread(NULL, NULL));
    NO_WORKER(weft_stop_thread(NULL));
    NO_WORKER(weft_region_create(NULL, NULL, 0, NULL, &region));
    NO_WORKER(weft_put(NULL, &descriptor, 0, NULL, 0, NULL));
    NO_WORKER(weft_try_put(NULL, &descriptor, 0, NULL, 0, NULL));
    NO_WORKER(weft_get(NULL, &descriptor, 0, NULL, 0, NULL));
    NO_WORKER(weft_try_get(NULL, &descriptor, 0, NULL, 0, NULL));
    NO_WORKER(weft_atomic(NULL, &descriptor, 0, WEFT_SUM, WEFT_UINT32, &number, NULL));
    NO_WORKER(weft_try_atomic(NULL, &descriptor, 0, WEFT_SUM, WEFT_UINT32, &number, NULL));

    NO_GROUP(weft_on(NULL, 0, ignore, NULL, NULL));
    NO_GROUP(weft_off(NULL, 0));
    NO_GROUP(weft_send(NULL, 0, 0, NULL, 0, NULL));
    NO_GROUP(weft_try_send(NULL, 0, 0, NULL, 0, NULL));
    NO_GROUP(weft_send_parts(NULL, 0, 0, NULL, 0, NULL));
    NO_GROUP(weft_try_send_parts(NULL, 0, 0, NULL, 0, NULL));
    NO_GROUP(weft_tag_send(NULL, 0, 0, NULL, 0, NULL));
    NO_GROUP(weft_tag_try_send(NULL, 0, 0, NULL, 0, NULL));
    NO_GROUP(weft_tag_receive(NULL, &match, NULL, 0, NULL, NULL));
    NO_GROUP(weft_tag_receive_claimed(NULL, &claim, NULL, 0, NULL, NULL));
    NO_GROUP(weft_tag_cancel(NULL, 0, NULL));
    NO_GROUP(weft_tag_peek(NULL, &match, &answer, NULL));
    NO_GROUP(weft_tag_claim(NULL, &match, &answer, NULL, &claim));
    NO_GROUP(weft_tag_discard(NULL, &claim));
    NO_GROUP(weft_group_size(NULL, &number));
    NO_GROUP(weft_group_index(NULL, &number));
    NO_GROUP(weft_group_member(NULL, 0, &peer));
    NO_GROUP(weft_group_find(NULL, 0, &answer, NULL));
    NO_GROUP(weft_group_split(NULL, 0, 0, &group));
    NO_GROUP(weft_barrier(NULL, NULL));
    NO_GROUP(weft_broadcast(NULL, 0, NULL, 0, NULL));
    NO_GROUP(weft_reduce(NULL, 0, WEFT_SUM, WEFT_INT8, NULL, NULL, 0, NULL));
    NO_GROUP(weft_allreduce(NULL, WEFT_SUM, WEFT_INT8, NULL, NULL, 0, NULL));
    NO_GROUP(weft_allgather(NULL, NULL, NULL, 0, NULL));
    NO_GROUP(weft_alltoall(NULL, NULL, NULL, 0, NULL));

    IS_NULL(weft_request_status(NULL));
    IS_NULL(weft_region_close(NULL, NULL));
    IS_NULL(weft_region_descriptor(NULL, &descriptor));
    IS_NULL(weft_descriptor_inspect(NULL, NULL, NULL));
    IS_NULL(weft_lease_create(NULL, &(weft_lease*){NULL}, &(const void*){NULL}));

    OK(weft_runtime_destroy(NULL));
    OK(weft_group_destroy(NULL));
    OK(weft_region_destroy(NULL));
    OK(weft_request_destroy(NULL));
    OK(weft_lease_destroy(NULL));
}

void check_null_arguments(void) {
    CHECK(strcmp(weft_last_error(), "") == 0);
    pass_null_handles();
    IS_NULL(weft_runtime_create(NULL, NULL));
    IS_NULL(weft_request_create(NULL));

    const Job job = start_job(NULL);
    const weft_match match = {0};
    IS_NULL(weft_runtime_rank(job.runtime, NULL));
    IS_NULL(weft_runtime_worker(job.runtime, 0, NULL));
    IS_NULL(weft_on(job.group, 0, NULL, NULL, NULL));
    IS_NULL(weft_send(job.group, 0, 0, NULL, 1, NULL));
    IS_NULL(weft_send_parts(job.group, 0, 0, NULL, 1, NULL));
    IS_NULL(weft_send_parts(job.group, 0, 0, &(weft_bytes){NULL, 1}, 1, NULL));
    IS_NULL(weft_tag_receive(job.group, NULL, NULL, 0, NULL, NULL));
    IS_NULL(weft_tag_receive(job.group, &match, NULL, 1, NULL, NULL));
    IS_NULL(weft_tag_peek(job.group, &match, NULL, NULL));
    IS_NULL(weft_tag_discard(job.group, NULL));
    IS_NULL(weft_wait(job.worker, NULL, WEFT_NO_WAIT));
    IS_NULL(weft_wait_until(job.worker, NULL, NULL, WEFT_NO_WAIT));
    IS_NULL(weft_wait_until_on(NULL, 1, always, NULL, WEFT_NO_WAIT));
    IS_NULL(weft_put(job.worker, NULL, 0, NULL, 0, NULL));
    IS_NULL(weft_region_create(job.worker, NULL, 0, NULL, NULL));
    IS_NULL(weft_group_split(job.group, 0, 0, NULL));
    IS_NULL(weft_reduce(job.group, 0, WEFT_SUM, WEFT_INT8, "x", NULL, 1, NULL));
    IS_NULL(weft_alltoall(job.group, NULL, NULL, 1, NULL));
    end_job(&job);
}

void check_bad_values(void) {
    CHECK(strcmp(weft_status_name(WEFT_DONE), "done") == 0);
    CHECK(strcmp(weft_status_name(WEFT_REFUSED), "refused") == 0);
    CHECK(strcmp(weft_status_name(WEFT_OUT_OF_MEMORY), "out_of_memory") == 0);
    CHECK(strcmp(weft_status_name(WEFT_UNKNOWN_EXCEPTION), "unknown_exception") == 0);
    CHECK(strcmp(weft_status_name(-1), "unknown") == 0 && strcmp(weft_status_name(512), "unknown") == 0);
    CHECK(strcmp(weft_status_name(WEFT_REFUSED + 1), "unknown") == 0);  // or C++ has a code that C lacks

    const Job job = start_job(NULL);
    double value = 0;
    weft_worker* worker = NULL;
    weft_group* group = NULL;
    weft_region* region = NULL;
    REFUSES(weft_runtime_worker(job.runtime, 65536, &worker), "out of range");
    REFUSES(weft_on(job.group, 65536, ignore, NULL, NULL), "handler id 65536");
    REFUSES(weft_send(job.group, 0, 65536, NULL, 0, NULL), "handler id 65536");
    REFUSES(weft_send(job.group, 1, 0, NULL, 0, NULL), "rank 1");
    REFUSES(weft_try_send(job.group, weft_peer_of(0, 65536), 0, NULL, 0, NULL), "worker");
    REFUSES(weft_tag_send(job.group, WEFT_ANY_PEER, 0, NULL, 0, NULL), "");
    REFUSES(weft_send(job.group, 0, 0, &value, (size_t)-8, NULL), "impossible length");
    REFUSES(weft_group_split(job.group, -2, 0, &group), "colour");
    REFUSES(weft_allreduce(job.group, 0, WEFT_DOUBLE, &value, &value, 1, NULL), "weft_op");
    REFUSES(weft_allreduce(job.group, WEFT_SWAP, WEFT_DOUBLE, &value, &value, 1, NULL), "weft_op");
    REFUSES(weft_allreduce(job.group, WEFT_SUM, 256 + WEFT_INT8, &value, &value, 1, NULL), "weft_type");
    REFUSES(weft_allreduce(job.group, WEFT_BIT_OR, WEFT_DOUBLE, &value, &value, 1, NULL), "bit_or");
    REFUSES(weft_allreduce(job.group, WEFT_SUM, WEFT_DOUBLE, &value, &value, SIZE_MAX / 8 + 2, NULL), "impossible");

    const weft_region_options rights = {.struct_size = sizeof rights, .rights = 4};
    REFUSES(weft_region_create(job.worker, &value, sizeof value, &rights, &region), "weft_rights");

    const weft_descriptor blank = {{0}};
    const weft_put_options no_group = {.struct_size = sizeof no_group, .notify = {.id = 1}};
    REFUSES(weft_put(job.worker, &blank, 0, NULL, 0, &no_group), "notification's group");
    CHECK(weft_put(job.worker, &blank, 0, &value, sizeof value, NULL) > WEFT_RETRY);

    weft_send_options both = {.struct_size = sizeof both, .completion = {.callback = note_ending}};
    OK(weft_request_create(&both.completion.request));
    REFUSES(weft_send(job.group, 0, 0, NULL, 0, &both), "only one");
    OK(weft_request_destroy(both.completion.request));
    end_job(&job);
}

void check_struct_sizes(void) {
    const Job job = start_job(NULL);
    const weft_match match = {0};
    weft_envelope envelope = {.struct_size = sizeof envelope};

    // A binding may declare only the leading fields. This one ends before the immediate, in memory that ASan watches.
    struct {
        weft_send_options known;
        uint64_t beyond;
    } options = {{.struct_size = offsetof(weft_send_options, immediate), .immediate = 5, .has_immediate = 1}, 0};
    void* shortened = new_pattern(options.known.struct_size, 0);
    memcpy(shortened, &options, options.known.struct_size);
    OK(weft_tag_send(job.group, 0, 0, "a", 1, shortened));
    OK(weft_tag_send(job.group, 0, 0, "a", 1, &options.known));
    free(shortened);
    for (int count = 0; count < 2; ++count) {
        OK(weft_tag_receive(job.group, &match, &(char){0}, 1, &envelope, NULL));
        CHECK(envelope.size == 1 && !envelope.has_immediate);
    }

    options.known.struct_size = sizeof options.known;
    OK(weft_tag_send(job.group, 0, 0, "a", 1, &options.known));
    const size_t impossible[] = {0, sizeof options.known - 1, sizeof options};
    for (size_t index = 0; index < 3; ++index) {
        options.known.struct_size = envelope.struct_size = impossible[index];
        REFUSES(weft_tag_send(job.group, 0, 0, "a", 1, &options.known), "struct_size");
        REFUSES(weft_tag_receive(job.group, &match, &(char){0}, 1, &envelope, NULL), "struct_size");
    }
    OK(weft_quiesce(job.worker, WEFT_FOREVER));

    bool found = false;
    struct {
        weft_envelope known;
        uint64_t beyond;
    } output = {{.struct_size = offsetof(weft_envelope, immediate), .immediate = 77}, 77};
    OK(weft_tag_peek(job.group, &match, &found, &output.known));
    CHECK(found && output.known.size == 1 && output.known.immediate == 77 && output.beyond == 77);
    output.known.struct_size = sizeof output.known;
    OK(weft_tag_receive(job.group, &match, &(char){0}, 1, &output.known, NULL));
    CHECK(output.known.struct_size == sizeof output.known && output.known.immediate == 5 && output.beyond == 77);
    end_job(&job);
}

static bool never(void* user) {
    (void)user;
    return false;
}

void check_timeouts(void) {
    const Job job = start_job(NULL);
    const weft_match match = {0};
    weft_request* request = NULL;
    OK(weft_request_create(&request));
    weft_receive_options options = {.struct_size = sizeof options, .completion = {.request = request}};
    OK(weft_tag_receive(job.group, &match, NULL, 0, NULL, &options));

    REFUSES(weft_wait(job.worker, request, 0), "WEFT_NO_WAIT");
    REFUSES(weft_wait_until(job.worker, always, NULL, 0), "WEFT_NO_WAIT");
    REFUSES(weft_wait_until_on(&job.worker, 1, always, NULL, 0), "WEFT_NO_WAIT");
    REFUSES(weft_flush(job.worker, 0), "WEFT_NO_WAIT");
    REFUSES(weft_quiesce(job.worker, 0), "WEFT_NO_WAIT");

    OK(weft_wait_until(job.worker, always, NULL, WEFT_NO_WAIT));
    ANSWERS(weft_wait_until(job.worker, never, NULL, WEFT_NO_WAIT), WEFT_PENDING);
    ANSWERS(weft_wait(job.worker, request, WEFT_NO_WAIT), WEFT_PENDING);

    // The receive's own timeout was left at 0, so it outlasts the wait.
    ANSWERS(weft_wait(job.worker, request, 20 * MILLISECOND), WEFT_PENDING);
    OK(weft_tag_send(job.group, 0, 0, NULL, 0, NULL));
    OK(weft_wait(job.worker, request, WEFT_FOREVER));

    options.timeout = WEFT_NO_WAIT;
    OK(weft_tag_receive(job.group, &match, NULL, 0, NULL, &options));
    ANSWERS(weft_wait(job.worker, request, DEADLINE), WEFT_TIMED_OUT);
    OK(weft_request_destroy(request));
    end_job(&job);
}
