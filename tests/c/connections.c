// A server and its clients, which are runtimes of one process. The server's handlers run on progress threads.

#include "check.h"

#include <stdio.h>

enum { echo = 1 };

typedef struct {
    weft_worker* worker;
    weft_group* group;
    weft_peer peer;
    int joined;
    int left;
    int echoes;
} End;

static void on_join(void* user, weft_peer peer, const char* address) {
    End* end = user;
    CHECK(weft_peer_is_connection(peer) && strstr(address, "127.0.0.1") != NULL);
    end->peer = peer;
    ++end->joined;
}

static void on_leave(void* user, weft_peer peer, weft_status status, const char* cause) {
    End* end = user;
    check(status == WEFT_DONE, cause, __FILE__, __LINE__);
    CHECK(weft_peer_is_connection(peer));
    ++end->left;
}

static void send_back(void* user, const weft_message* message) {
    End* end = user;
    CHECK(message->source == end->peer);
    OK(weft_send(end->group, message->source, echo, message->data, message->size, NULL));
    ++end->echoes;
}

static void take_echo(void* user, const weft_message* message) {
    End* end = user;
    CHECK(message->source == end->peer && strcmp(message->data, "shuttle") == 0);
    ++end->echoes;
}

static void prepare(End* end, const Job* job, uint32_t worker, weft_handler handler) {
    OK(weft_runtime_worker(job->runtime, worker, &end->worker));
    OK(weft_worker_group(end->worker, &end->group));
    OK(weft_on(end->group, echo, handler, end, NULL));
    OK(weft_on_join(end->worker, on_join, end));
    OK(weft_on_leave(end->worker, on_leave, end));
}

static void visit_and_wait(End* client, const char* address) {
    weft_peer server = 0;
    weft_peer surplus = 0;
    const weft_connect_options second = {.struct_size = sizeof second, .worker = 1};
    OK(weft_connect(client->worker, address, &second, &server));
    FAILS(weft_connect(client->worker, address, &second, &surplus), WEFT_REFUSED, "limit");
    OK(weft_send(client->group, server, echo, "shuttle", 8, NULL));
    OK(weft_disconnect(client->worker, server, NULL));
    await(client->worker, &client->left, 1);
    CHECK(client->joined == 1 && client->peer == server && client->echoes == 1);
    ANSWERS(weft_send(client->group, server, echo, NULL, 0, NULL), WEFT_PEER_FAILED);
}

static void visit_with_completions(End* client, const char* address) {
    Ending ending = {0};
    weft_peer server = 0;
    const weft_connect_options connecting = {sizeof connecting, tell(&ending), DEADLINE, 0, 0};
    OK(weft_connect(client->worker, address, &connecting, &server));
    await(client->worker, &ending.count, 1);
    CHECK(ending.status == WEFT_DONE);
    OK(weft_send(client->group, server, echo, "shuttle", 8, NULL));

    OK(weft_on_leave(client->worker, NULL, NULL));
    const weft_disconnect_options leaving = {sizeof leaving, tell(&ending), DEADLINE};
    OK(weft_disconnect(client->worker, server, &leaving));
    await(client->worker, &ending.count, 2);
    CHECK(ending.status == WEFT_DONE && client->joined == 2 && client->echoes == 2 && client->left == 1);
}

static void pass_bad_arguments(weft_worker* worker, const char* address) {
    weft_peer peer = 0;
    REFUSES(weft_runtime_port(NULL, &(uint32_t){0}), "the runtime is null");
    REFUSES(weft_connect(NULL, address, NULL, &peer), "the worker is null");
    REFUSES(weft_disconnect(NULL, 0, NULL), "the worker is null");
    REFUSES(weft_on_join(NULL, NULL, NULL), "the worker is null");
    REFUSES(weft_on_leave(NULL, NULL, NULL), "the worker is null");
    REFUSES(weft_connect(worker, NULL, NULL, &peer), "the address is null");
    REFUSES(weft_connect(worker, address, NULL, NULL), "is null");
    const weft_connect_options far = {.struct_size = sizeof far, .worker = 65536};
    REFUSES(weft_connect(worker, address, &far, &peer), "out of range");
}

void check_connections(void) {
    const weft_setting quiet = {"WEFT_LOG", "off"};  // it would warn of the client that it refuses
    const weft_runtime_options listening = {.struct_size = sizeof listening,
                                            .settings = &quiet,
                                            .setting_count = 1,
                                            .workers = 2,
                                            .listen = "127.0.0.1:0",
                                            .connection_limit = 1};
    const weft_thread_options serving = {.struct_size = sizeof serving, .run_handlers = 1};
    const Job server = start_job(&listening);
    End served[2] = {{0}, {0}};
    for (uint32_t index = 0; index < 2; ++index) {
        prepare(&served[index], &server, index, send_back);
        OK(weft_start_thread(served[index].worker, &serving));
    }
    uint32_t port = 0;
    char address[32];
    OK(weft_runtime_port(server.runtime, &port));
    snprintf(address, sizeof address, "127.0.0.1:%u", (unsigned)port);

    const Job job = start_job(NULL);
    End client = {0};
    prepare(&client, &job, 0, take_echo);
    OK(weft_runtime_port(job.runtime, &port));
    CHECK(port == 0);
    pass_bad_arguments(job.worker, address);
    visit_and_wait(&client, address);
    visit_with_completions(&client, address);
    for (int index = 0; index < 2; ++index) await(served[index].worker, &served[index].left, 1);

    // Each worker has room for one, so both get in only if they take turns.
    weft_peer peer = 0;
    const weft_connect_options any = {.struct_size = sizeof any, .any_worker = 1};
    OK(weft_connect(job.worker, address, &any, &peer));
    OK(weft_connect(job.worker, address, &any, &peer));
    end_job(&job);
    end_job(&server);
    for (int index = 0; index < 2; ++index) {
        CHECK(served[index].joined == 2 && served[index].left == 2 && served[index].echoes == 1);
    }
}
