/* shmem-checks NAME: runs one group of checks on every PE, or makes the mistake of that name on PE 0. */

#include "checks.h"

#include <pshmem.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int me;
int pes;
int next;
int previous;
static int profiled_calls;

void check(int holds, const char* condition, const char* file, int line) {
    if (holds) return;
    fprintf(stderr, "PE %d, %s:%d: %s is false\n", me, file, line, condition);
    shmem_global_exit(3);
}

/* As a profiling library does. */
int shmem_n_pes(void) {
    ++profiled_calls;
    return pshmem_n_pes();
}

static void check_setup(void) {
    int major = 0;
    int minor = 0;
    char name[SHMEM_MAX_NAME_LEN];
    shmem_info_get_version(&major, &minor);
    shmem_info_get_name(name);
    CHECK(major == 1 && minor == 5 && strcmp(name, SHMEM_VENDOR_STRING) == 0);
    CHECK(profiled_calls == 1 && _num_pes() == pes && _my_pe() == me);
    CHECK(shmem_pe_accessible(pes - 1) && !shmem_pe_accessible(pes) && !shmem_pe_accessible(-1));
}

static void* block;

/* It runs after the library's own exit handler. */
static void clean_up(void) {
    shmem_barrier_all();
    shfree(block);
    shmem_finalize();
}

/* PE 0 finds the last put, although its sender has neither completed it nor called shmem_finalize. */
static int run_old_program(void) {
    static long flag;
    CHECK(atexit(clean_up) == 0);
    start_pes(0);
    block = shmalloc(8);
    if (_my_pe() == _num_pes() - 1) shmem_long_p(&flag, 1, 0);
    if (_my_pe() == 0) shmem_wait(&flag, 0);
    return 0;
}

int main(int argc, char** argv) {
    const struct {
        const char* name;
        void (*run)(void);
    } groups[] = {
        {"setup", check_setup},
        {"heap", check_heap},
        {"fixed-heap", check_fixed_heap},
        {"rma", check_rma},
        {"many-gets", check_many_gets},
        {"atomics", check_atomics},
        {"ordering", check_ordering},
        {"progress", check_progress},
        {"waits", check_waits},
        {"locks", check_locks},
        {"threads", check_threads},
        {"teams", check_teams},
        {"collectives", check_collectives},
        {"active-sets", check_active_sets},
    };
    if (argc != 2) return 2;
    if (strcmp(argv[1], "old-program") == 0) return run_old_program();
    if (strcmp(argv[1], "no-init") == 0) shmem_barrier_all();

    const int level = strcmp(argv[1], "threads") == 0 ? SHMEM_THREAD_MULTIPLE : SHMEM_THREAD_SINGLE;
    int provided = -1;
    CHECK(shmem_init_thread(level, &provided) == 0 && provided == level);
    me = shmem_my_pe();
    pes = shmem_n_pes();
    next = (me + 1) % pes;
    previous = (me + pes - 1) % pes;
    shmem_barrier_all(); /* the checks read these variables on other PEs */
    size_t found = 0;
    while (found < sizeof(groups) / sizeof(groups[0]) && strcmp(groups[found].name, argv[1]) != 0) ++found;
    found < sizeof(groups) / sizeof(groups[0]) ? groups[found].run() : make_mistake(argv[1]);
    shmem_finalize();
    return 0;
}
