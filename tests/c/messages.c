#include "check.h"

enum { id = 7, last_id = 65535, large = 300000 };

typedef struct {
    int count;
    weft_message messages[4];
    char texts[4][64];
} Inbox;

static void on_text(void* user, const weft_message* message) {
    Inbox* inbox = user;
    CHECK(message->struct_size == sizeof *message && message->size < sizeof inbox->texts[0] && inbox->count < 4);
    CHECK((uintptr_t)message->data % 8 == 0 && message->id == id && !message->placed);
    if (message->size != 0) memcpy(inbox->texts[inbox->count], message->data, message->size);
    inbox->messages[inbox->count++] = *message;
}

static void on_number(void* user, const weft_message* message) {
    int* expected = user;
    CHECK(message->size == sizeof(int) && *(const int*)message->data == *expected);
    ++*expected;
}

static void send_texts(const Job* job) {
    OK(weft_send(job->group, job->next, id, NULL, 0, NULL));

    Ending ending = {0};
    weft_send_options options = {.struct_size = sizeof options, .completion = tell(&ending), .has_immediate = 1};
    PERSIST(job->worker, weft_try_send(job->group, job->next, id, "zero", 4, &options));
    CHECK(ending.count == 0);
    await(job->worker, &ending.count, 1);
    CHECK(ending.status == WEFT_DONE && strcmp(ending.cause, "done") == 0);

    options = (weft_send_options){.struct_size = sizeof options, .immediate = UINT32_MAX, .has_immediate = 1};
    const weft_bytes few[] = {{"warp", 4}, {NULL, 0}, {" and weft", 9}};
    OK(weft_send_parts(job->group, job->next, id, few, 3, &options));

    const char* letters = "abcdefghijklmnopqrstuvwxyz";
    weft_bytes many[26];
    for (int index = 0; index < 26; ++index) many[index] = (weft_bytes){letters + 25 - index, 1};
    PERSIST(job->worker, weft_try_send_parts(job->group, job->next, id, many, 26, NULL));
}

void check_messages(void) {
    const Job job = start_job(NULL);
    Inbox inbox = {0};
    int numbers = 0;
    OK(weft_on(job.group, id, on_text, &inbox, NULL));
    OK(weft_on(job.group, last_id, on_number, &numbers, NULL));
    REFUSES(weft_on(job.group, id, on_text, &inbox, NULL), "already taken");

    enum { burst = 20000 };
    for (int even = 0; even < burst; even += 2) {
        const int odd = even + 1;
        OK(weft_send(job.group, job.next, last_id, &even, sizeof even, NULL));
        PERSIST(job.worker, weft_try_send(job.group, job.next, last_id, &odd, sizeof odd, NULL));
    }
    send_texts(&job);
    OK(weft_quiesce(job.worker, WEFT_FOREVER));

    CHECK(numbers == burst && inbox.count == 4);
    const weft_message* got = inbox.messages;
    CHECK(got[0].size == 0 && !got[0].has_immediate && got[0].source == job.previous);
    CHECK(strcmp(inbox.texts[1], "zero") == 0 && got[1].has_immediate && got[1].immediate == 0);
    CHECK(strcmp(inbox.texts[2], "warp and weft") == 0 && got[2].immediate == UINT32_MAX);
    CHECK(strcmp(inbox.texts[3], "zyxwvutsrqponmlkjihgfedcba") == 0);

    OK(weft_off(job.group, id));
    REFUSES(weft_off(job.group, id), "not registered");
    OK(weft_runtime_close(job.runtime));
    ANSWERS(weft_send(job.group, job.next, id, NULL, 0, NULL), WEFT_CLOSED);
    OK(weft_runtime_destroy(job.runtime));
}

typedef struct {
    weft_peer source;
    unsigned char* room;
    weft_region* region;
    int offers;
    int placed;
    int allocated;
} Dock;

static void place_unless_marked(void* user, const weft_offer* offer, weft_placement* placement) {
    Dock* dock = user;
    CHECK(offer->struct_size == sizeof *offer && placement->struct_size == sizeof *placement);
    CHECK(offer->source == dock->source && offer->size == large && placement->data == NULL);
    ++dock->offers;
    if (offer->has_immediate && offer->immediate == 13) return;
    placement->data = dock->room;
    placement->region = dock->region;
}

static void on_large(void* user, const weft_message* message) {
    Dock* dock = user;
    CHECK(message->size == large && is_pattern(message->data, large, dock->source));
    CHECK((message->placed != 0) == (message->data == dock->room));
    ++*(message->placed ? &dock->placed : &dock->allocated);
}

void check_large_messages(void) {
    const Job job = start_job(NULL);
    size_t limit = 0;
    OK(weft_eager_limit(job.worker, job.next, &limit));
    CHECK(limit > 8192 && limit < 16384);

    Dock dock = {.source = job.previous, .room = new_pattern(large, 99)};
    OK(weft_region_create(job.worker, dock.room, large, NULL, &dock.region));
    const weft_handler_options placing = {.struct_size = sizeof placing, .place = place_unless_marked};
    OK(weft_on(job.group, id, on_large, &dock, &placing));
    OK(weft_on(job.group, last_id, on_large, &dock, NULL));

    unsigned char* data = new_pattern(large, job.rank);
    weft_request* request = NULL;
    OK(weft_request_create(&request));
    OK(weft_request_status(request));
    weft_send_options options = {.struct_size = sizeof options, .completion = {.request = request}};
    OK(weft_send(job.group, job.next, id, data, large, &options));
    OK(weft_wait(job.worker, request, DEADLINE));
    OK(weft_send(job.group, job.next, last_id, data, large, NULL));

    options.immediate = 13;
    options.has_immediate = 1;
    OK(weft_send(job.group, job.next, id, data, large, &options));
    ANSWERS(weft_wait(job.worker, request, DEADLINE), WEFT_REJECTED);
    ANSWERS(weft_request_status(request), WEFT_REJECTED);

    options.region = dock.region;
    REFUSES(weft_send(job.group, job.next, id, data, large, &options), "does not lie within the region");
    OK(weft_quiesce(job.worker, WEFT_FOREVER));
    CHECK(dock.offers == 2 && dock.placed == 1 && dock.allocated == 1);

    OK(weft_request_destroy(request));
    end_job(&job);
    OK(weft_region_destroy(dock.region));
    free(dock.room);
    free(data);
}

enum { kept_size = 512, most_kept = 400 };

typedef struct {
    int count;
    int refused;
    weft_lease* leases[most_kept];
    const void* data[most_kept];
} Store;

static void keep(void* user, const weft_message* message) {
    Store* store = user;
    const weft_status status = weft_lease_create(message, &store->leases[store->count], &store->data[store->count]);
    if (status != WEFT_DONE) {
        FAILS(status, WEFT_OUT_OF_MEMORY, "copy the payload");
        CHECK(store->leases[store->count] == NULL);
        ++store->refused;
    }
    ++store->count;
}

void check_leases(void) {
    const weft_setting small = {"WEFT_MEMORY", "96k"};
    const weft_runtime_options options = {.struct_size = sizeof options, .settings = &small, .setting_count = 1};
    const Job job = start_job(&options);
    Store store = {0};
    OK(weft_on(job.group, id, keep, &store, NULL));
    for (uint64_t index = 0; index < most_kept; ++index) {
        unsigned char* data = new_pattern(kept_size, index);
        OK(weft_send(job.group, job.next, id, data, kept_size, NULL));
        free(data);
    }
    end_job(&job);

    CHECK(store.count == most_kept && store.refused > 0 && store.refused < most_kept);
    for (uint64_t index = 0; index < most_kept; ++index) {
        if (store.leases[index] != NULL) CHECK(is_pattern(store.data[index], kept_size, index));
        OK(weft_lease_destroy(store.leases[index]));
    }
}

typedef struct {
    Job job;
    int count;
} Impatient;

static void try_to_wait(void* user, const weft_message* message) {
    Impatient* self = user;
    ANSWERS(weft_progress(self->job.worker, NULL), WEFT_WAIT_IN_HANDLER);
    ANSWERS(weft_barrier(self->job.group, NULL), WEFT_WAIT_IN_HANDLER);
    ANSWERS(weft_off(self->job.group, message->id), WEFT_WAIT_IN_HANDLER);
    ANSWERS(weft_runtime_destroy(self->job.runtime), WEFT_WAIT_IN_HANDLER);
    ++self->count;
}

static bool never(void* user) {
    (void)user;
    return false;
}

void check_errors(void) {
    Impatient self = {start_job(NULL), 0};
    const Job job = self.job;
    OK(weft_on(job.group, id, try_to_wait, &self, NULL));
    OK(weft_send(job.group, job.rank, id, NULL, 0, NULL));
    await(job.worker, &self.count, 1);

    Ending error = {0};
    OK(weft_on_error(job.worker, note_ending, &error));
    OK(weft_send(job.group, job.rank, 41, NULL, 0, NULL));
    await(job.worker, &error.count, 1);
    CHECK(error.status == WEFT_UNKNOWN_HANDLER && strstr(error.cause, "id 41") != NULL);

    OK(weft_on_error(job.worker, NULL, NULL));
    OK(weft_send(job.group, job.rank, 42, NULL, 0, NULL));
    FAILS(weft_wait_until(job.worker, never, NULL, DEADLINE), WEFT_UNKNOWN_HANDLER, "id 42");
    ANSWERS(weft_wait_until(job.worker, never, NULL, MILLISECOND), WEFT_PENDING);
    CHECK(error.count == 1 && strstr(weft_last_error(), "id 42") != NULL);
    end_job(&job);
}

static void note_timestamp(void* stamp, const weft_message* message) {
    OK(weft_message_timestamp(message, stamp));
}

void check_timestamps(void) {
    const weft_setting setting = {"WEFT_TIMESTAMPS", "host"};
    const weft_runtime_options wanted = {.struct_size = sizeof wanted, .settings = &setting, .setting_count = 1};
    const Job job = start_job(&wanted);
    weft_timestamp arrival = {0};
    OK(weft_on(job.group, id, note_timestamp, &arrival, NULL));

    weft_send_timestamps sent = {0};
    const weft_send_options options = {.struct_size = sizeof options, .timestamps = &sent};
    REFUSES(weft_try_send(job.group, job.next, id, NULL, 0, &options), "needs a completion");
    OK(weft_send(job.group, job.next, id, NULL, 0, &options));
    CHECK(sent.start.source == WEFT_SOURCE_HOST && sent.start.moment == WEFT_MOMENT_POSTED);
    CHECK(sent.end.moment == WEFT_MOMENT_ENDED && sent.end.nanoseconds >= sent.start.nanoseconds);

    OK(weft_tag_send(job.group, job.rank, 1, NULL, 0, NULL));
    const weft_match match = {job.rank, 1, 0};
    weft_envelope envelope = {.struct_size = sizeof envelope};
    OK(weft_tag_receive(job.group, &match, NULL, 0, &envelope, NULL));
    CHECK(envelope.timestamp.moment == WEFT_MOMENT_NOTICED && envelope.timestamp.nanoseconds >= sent.end.nanoseconds);
    end_job(&job);
    CHECK(arrival.source == WEFT_SOURCE_HOST && arrival.moment == WEFT_MOMENT_NOTICED && arrival.nanoseconds > 0);
}
