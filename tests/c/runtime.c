// For processes that start alone.

#include "check.h"

#include <poll.h>
#include <pthread.h>

static weft_status start_with(const char* name, const char* value) {
    const weft_setting setting = {name, value};
    const weft_runtime_options options = {.struct_size = sizeof options, .settings = &setting, .setting_count = 1};
    weft_runtime* runtime = NULL;
    const weft_status status = weft_runtime_create(&options, &runtime);
    CHECK((runtime == NULL) == (status != WEFT_DONE));
    OK(weft_runtime_destroy(runtime));
    return status;
}

static size_t eager_limit_with(const weft_setting* settings, size_t count) {
    const weft_runtime_options options = {.struct_size = sizeof options, .settings = settings, .setting_count = count};
    const Job job = start_job(&options);
    size_t limit = 0;
    OK(weft_eager_limit(job.worker, 0, &limit));
    end_job(&job);
    return limit;
}

static void fail_at_exit(void) {
    REFUSES(weft_push(NULL), "the worker is null");
}

// NOLINTBEGIN(concurrency-mt-unsafe): this scenario has one thread
void check_settings(void) {
    CHECK(atexit(fail_at_exit) == 0);
    FAILS(start_with("WEFT_MEMORY", "lots"), WEFT_BAD_SETTING, "WEFT_MEMORY is ");
    FAILS(start_with("frame_limit", "1k"), WEFT_BAD_SETTING, "The nearest is WEFT_FRAME_LIMIT");
    FAILS(start_with("WEFT_RANK", "0"), WEFT_BAD_SETTING, "is not a setting");
    REFUSES(start_with(NULL, "1"), "name is null");
    REFUSES(start_with("WEFT_LOG", NULL), "value is null");

    CHECK(setenv("WEFT_FRAME_LIMIT", "2k", 1) == 0);
    const weft_setting settings[] = {{"WEFT_WAIT", "Yield"}, {"WEFT_FRAME_LIMIT", ""}, {"WEFT_FRAME_LIMIT", " 1 KiB"}};
    CHECK(eager_limit_with(settings, 2) / 1024 == 1);
    CHECK(eager_limit_with(settings, 3) / 512 == 1);
    CHECK(setenv("WEFT_FRAME_LIMIT", "wide", 1) == 0);
    FAILS(start_with("WEFT_WAIT", "spin"), WEFT_BAD_SETTING, "WEFT_FRAME_LIMIT is ");
    CHECK(unsetenv("WEFT_FRAME_LIMIT") == 0);

    weft_runtime* runtime = NULL;
    weft_runtime_options options = {.struct_size = sizeof options, .provider = "loom"};
    FAILS(weft_runtime_create(&options, &runtime), WEFT_NO_PROVIDER, "loom");
    options.provider = getenv("FI_PROVIDER");
    options.domain = "nowhere";
    ANSWERS(weft_runtime_create(&options, &runtime), WEFT_NO_PROVIDER);
    options.domain = NULL;
    options.workers = 65537;
    REFUSES(weft_runtime_create(&options, &runtime), "workers");
    options.workers = 0;
    const Job job = start_job(&options);
    const char* provider = "";
    OK(weft_runtime_provider(job.runtime, &provider));
    CHECK(job.rank == 0 && job.size == 1 && options.provider != NULL && strstr(provider, options.provider) == provider);
    end_job(&job);
}
// NOLINTEND(concurrency-mt-unsafe)

// A job of two ranks, which are threads.
typedef struct {
    pthread_barrier_t barrier;
    const void* notes[2];
} Meeting;

typedef struct {
    Meeting* meeting;
    uint32_t rank;
    int greeted;
} Host;

static int gather(void* user, const void* mine, void* all, size_t size) {
    const Host* host = user;
    host->meeting->notes[host->rank] = mine;
    pthread_barrier_wait(&host->meeting->barrier);
    for (size_t rank = 0; rank < 2; ++rank) memcpy((char*)all + rank * size, host->meeting->notes[rank], size);
    pthread_barrier_wait(&host->meeting->barrier);
    return 0;
}

static int refuse_to_gather(void* user, const void* mine, void* all, size_t size) {
    CHECK(user == NULL && mine != NULL && all != NULL && size != 0);
    return 17;
}

static void on_greeting(void* user, const weft_message* message) {
    Host* host = user;
    CHECK(weft_peer_rank(message->source) == 1 - host->rank && !weft_peer_is_connection(message->source));
    CHECK(weft_peer_worker(message->source) == *(const uint32_t*)message->data);
    ++host->greeted;
}

static bool is_greeted_twice(void* user) {
    return ((const Host*)user)->greeted == 2;
}

static void* run_rank(void* user) {
    Host* host = user;
    CHECK(strcmp(weft_last_error(), "") == 0);  // though the main thread has had errors
    const weft_runtime_options options = {.struct_size = sizeof options,
                                          .job_rank = host->rank,
                                          .job_size = 2,
                                          .job_allgather = gather,
                                          .job_user = host,
                                          .workers = 2};
    const Job job = start_job(&options);
    CHECK(job.rank == host->rank && job.size == 2);
    weft_worker* workers[2] = {NULL, NULL};
    for (uint32_t index = 0; index < 2; ++index) {
        weft_group* group = NULL;
        weft_peer self = 0;
        OK(weft_runtime_worker(job.runtime, index, &workers[index]));
        OK(weft_worker_group(workers[index], &group));
        OK(weft_worker_self(workers[index], &self));
        CHECK(self == weft_peer_of(job.rank, index));
        OK(weft_on(group, 1, on_greeting, host, NULL));
        OK(weft_send(group, weft_peer_of(1 - job.rank, 1 - index), 1, &index, sizeof index, NULL));
    }
    OK(weft_wait_until_on(workers, 2, is_greeted_twice, host, DEADLINE));
    end_job(&job);
    return NULL;
}

void check_own_job(void) {
    weft_runtime* runtime = NULL;
    weft_runtime_options options = {.struct_size = sizeof options, .job_allgather = refuse_to_gather};
    REFUSES(weft_runtime_create(&options, &runtime), "job_size is 0");
    options.job_size = 2;
    FAILS(weft_runtime_create(&options, &runtime), WEFT_LAUNCH_FAILED, "returned 17");
    options.job_allgather = NULL;
    REFUSES(weft_runtime_create(&options, &runtime), "allgather");

    Meeting meeting = {.notes = {NULL, NULL}};
    Host hosts[2] = {{&meeting, 0, 0}, {&meeting, 1, 0}};
    pthread_t threads[2];
    CHECK(pthread_barrier_init(&meeting.barrier, NULL, 2) == 0);
    for (int rank = 0; rank < 2; ++rank) CHECK(pthread_create(&threads[rank], NULL, run_rank, &hosts[rank]) == 0);
    for (int rank = 0; rank < 2; ++rank) CHECK(pthread_join(threads[rank], NULL) == 0);
    CHECK(pthread_barrier_destroy(&meeting.barrier) == 0);
}

typedef struct {
    int count;
    pthread_t thread;
} Witness;

static void note_thread(void* user, const weft_message* message) {
    Witness* witness = user;
    (void)message;
    witness->thread = pthread_self();
    ++witness->count;
}

static void run_event_loop(const Job* job, const Witness* witness) {
    struct pollfd watched = {.fd = -1, .events = POLLIN};
    OK(weft_worker_fd(job->worker, &watched.fd));
    OK(weft_send(job->group, 0, 1, NULL, 0, NULL));
    OK(weft_push(job->worker));
    CHECK(witness->count == 0);

    bool may_sleep = false;
    size_t total = 0;
    while (witness->count == 0 || !may_sleep) {
        size_t events = 0;
        if (may_sleep) CHECK(poll(&watched, 1, (int)(DEADLINE / MILLISECOND)) == 1);
        OK(weft_progress(job->worker, &events));
        OK(weft_arm(job->worker, &may_sleep));
        total += events;
    }
    CHECK(total != 0);
    OK(weft_wake(job->worker));
    CHECK(poll(&watched, 1, 0) == 1);
}

void check_progress(void) {
    const Job job = start_job(NULL);
    Witness witness = {0};
    OK(weft_on(job.group, 1, note_thread, &witness, NULL));
    run_event_loop(&job, &witness);

    weft_thread_options options = {.struct_size = sizeof options, .run_handlers = 1, .pin = 1, .cpu = 100000};
    REFUSES(weft_start_thread(job.worker, &options), "100000");
    options.pin = 0;
    OK(weft_start_thread(job.worker, &options));
    OK(weft_send(job.group, 0, 1, NULL, 0, NULL));
    await(job.worker, &witness.count, 2);
    CHECK(!pthread_equal(witness.thread, pthread_self()));

    OK(weft_stop_thread(job.worker));
    OK(weft_send(job.group, 0, 1, NULL, 0, NULL));
    await(job.worker, &witness.count, 3);
    CHECK(pthread_equal(witness.thread, pthread_self()));
    end_job(&job);

    // The second worker makes no progress at first, so it cannot acknowledge.
    const Job pair = start_job(&(weft_runtime_options){.struct_size = sizeof(weft_runtime_options), .workers = 2});
    weft_worker* idle = NULL;
    weft_group* group = NULL;
    OK(weft_runtime_worker(pair.runtime, 1, &idle));
    OK(weft_worker_group(idle, &group));
    OK(weft_on(group, 1, note_thread, &witness, NULL));
    OK(weft_send(pair.group, weft_peer_of(0, 1), 1, NULL, 0, NULL));
    ANSWERS(weft_flush(pair.worker, MILLISECOND), WEFT_PENDING);
    OK(weft_start_thread(idle, NULL));
    OK(weft_flush(pair.worker, DEADLINE));
    CHECK(witness.count == 3);
    end_job(&pair);
    CHECK(witness.count == 4);
}
