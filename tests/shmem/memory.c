/* The symmetric heap, puts, gets and atomics. */

#include "checks.h"

#include <stdint.h>
#include <stdlib.h>

enum { mebibyte = 1 << 20, many = 70000 };

static void check_reaches(long* word) {
    shmem_p(word, me, next);
    shmem_barrier_all();
    CHECK(*word == previous && shmem_g(word, next) == me);
    shmem_barrier_all();
}

void check_heap(void) {
    CHECK(shmem_malloc(0) == NULL && shmem_malloc(SIZE_MAX) == NULL && shmem_calloc(SIZE_MAX / 2, 4) == NULL);
    CHECK(shmem_malloc((size_t)1 << 43U) == NULL);

    long* first = shmem_malloc(me == 0 ? 4096 : 8); /* each PE gets the most that any asks for */
    long* const second = shmalloc(8);
    check_reaches(&first[511]);
    check_reaches(second);
    for (size_t size = 10UL * mebibyte; size < 200UL * mebibyte; size *= 2) {
        first[0] = (long)size;
        first = shmem_realloc(first, size);
        CHECK(first != NULL && first[0] == (long)size);
        check_reaches(&first[size / sizeof(long) - 1]);
    }
    CHECK(shmem_realloc(first, 8) == first && shmem_realloc(first, SIZE_MAX) == NULL);
    CHECK(shmem_realloc(first, 0) == NULL);

    long* const aligned = shmem_align(8UL * mebibyte, 8);
    CHECK(aligned != NULL && (uintptr_t)aligned % (8UL * mebibyte) == 0);
    check_reaches(aligned);

    *second = 7;
    shfree(second);
    const long* const zeroed = shmem_calloc(1, sizeof(long));
    CHECK(*zeroed == 0);

    long local = 0;
    CHECK(shmem_addr_accessible(aligned, next) && shmem_addr_accessible(&me, next));
    CHECK(!shmem_addr_accessible(&local, next) && !shmem_addr_accessible(aligned, pes));
    CHECK(shmem_ptr(&me, me) == &me && shmem_ptr(&local, me) == NULL && shmem_ptr(aligned, -1) == NULL);
    const long* const theirs = shmem_ptr(aligned, next);
    CHECK((theirs != NULL) == (shmem_team_translate_pe(SHMEM_TEAM_WORLD, next, SHMEM_TEAM_SHARED) >= 0));
    CHECK(theirs == NULL || *theirs == me);
    CHECK(shmem_team_ptr(SHMEM_TEAM_SHARED, aligned, shmem_team_my_pe(SHMEM_TEAM_SHARED)) == aligned);
}

/* With SHMEM_SYMMETRIC_SIZE=3.5m. */
void check_fixed_heap(void) {
    for (int round = 0; round < 2; ++round) {
        void* blocks[7];
        for (int index = 0; index < 7; ++index) CHECK((blocks[index] = shmem_malloc(mebibyte / 2)) != NULL);
        CHECK(shmem_malloc(2UL * mebibyte) == NULL);
        for (int index = 0; index < 7; ++index) shmem_free(blocks[index * 3 % 7]);
        void* const whole = shmem_malloc(7UL * mebibyte / 2);
        CHECK(whole != NULL);
        shmem_free(whole);
    }
}

/* It gets the first `gets` of the words one by one. */
static void check_transfers(int* symmetric, int count, int gets) {
    static int own[many];
    for (int index = 0; index < count; ++index) own[index] = index * pes + me;
    shmem_put(symmetric, own, (size_t)count, next);
    own[count - 1] = -1; /* a blocking put has taken its data */
    shmem_barrier_all();
    for (int index = 0; index < count; ++index) CHECK(symmetric[index] == index * pes + previous);

    for (int index = 0; index < gets; ++index) shmem_get_nbi(&own[index], &symmetric[count - 1 - index], 1, next);
    for (int index = gets; index < count; ++index) own[index] = (count - 1 - index) * pes + me;
    shmem_quiet();
    for (int index = 0; index < count; ++index) CHECK(own[count - 1 - index] == index * pes + me);
    shmem_barrier_all();

    shmem_putmem_nbi(symmetric, own, (size_t)count * sizeof(int), next);
    shmem_quiet();
    own[0] = -1;
    shmem_get32(own, symmetric, (size_t)count, next);
    CHECK(own[0] == (count - 1) * pes + me && own[count - 1] == me);
    shmem_barrier_all();
}

static void check_strides(int* symmetric) {
    const int from[] = {1, 0, 2, 0, 3};
    int back[6] = {0};
    for (int index = 0; index < 7; ++index) symmetric[index] = -1;
    shmem_barrier_all();
    shmem_iput(symmetric, from, 3, 2, 3, next);
    shmem_barrier_all();
    CHECK(symmetric[0] == 1 && symmetric[1] == -1 && symmetric[3] == 2 && symmetric[6] == 3);
    shmem_iget32(back, symmetric, 5, 6, 2, next);
    CHECK(back[0] == 1 && back[1] == 0 && back[5] == 3);
    shmem_barrier_all();
}

void check_rma(void) {
    static int global[many];
    static const long double constant = 2.5L;
    int* const places[] = {global, shmem_malloc(sizeof(global))};
    for (int place = 0; place < 2; ++place) {
        check_transfers(places[place], 1, 1);
        check_transfers(places[place], 1000, 1000);
        check_transfers(places[place], many, 0);
        check_strides(places[place]);
    }
    CHECK(shmem_g(&constant, next) == 2.5L);
    shmem_putmem(NULL, NULL, 0, next);
}

void check_many_gets(void) {
    static int global[many];
    check_transfers(global, many, many);
    check_transfers(shmem_malloc(sizeof(global)), many, many);
}

static void check_words(long* count, unsigned* bits, float* real) {
    static long fetched[1000];
    for (int index = 0; index < 1000; ++index) shmem_atomic_fetch_add_nbi(&fetched[index], count, 2, 0);
    for (int index = 0; index < 1000; ++index) shmem_atomic_inc(count, 0);
    shmem_long_add(count, -1000, 0);
    shmem_atomic_or(SHMEM_CTX_DEFAULT, bits, 1U << (unsigned)me, 0);
    shmem_atomic_set(real, 1.5F, next);
    shmem_barrier_all();
    for (int index = 1; index < 1000; ++index) CHECK(fetched[index] != 0 || pes > 1);
    CHECK(pes > 1 || fetched[999] == 1998);
    CHECK(shmem_atomic_fetch(count, 0) == 2000L * pes && shmem_atomic_fetch(bits, 0) == (1U << (unsigned)pes) - 1);
    CHECK(shmem_atomic_swap(real, 2.5F, next) == 1.5F && shmem_float_fetch(real, next) == 2.5F);
    shmem_barrier_all();

    *count = 5;
    *bits = 12;
    shmem_barrier_all();
    CHECK(shmem_atomic_compare_swap(count, 4L, 9L, next) == 5 && shmem_long_cswap(count, 5, 9, next) == 5);
    CHECK(shmem_long_finc(count, next) == 9 && shmem_atomic_fetch_add(count, -20L, next) == 10);
    shmem_atomic_fetch_nbi(fetched, count, next);
    CHECK(shmem_fadd(bits, 0U, next) == 12);
    CHECK(shmem_atomic_fetch_and(bits, 6U, next) == 12 && shmem_atomic_fetch_xor(bits, 5U, next) == 4);
    shmem_barrier_all();
    CHECK(fetched[0] == -10 && *bits == 1);
}

void check_atomics(void) {
    static long count;
    static unsigned bits;
    static float real;
    static const int constant = 4;
    check_words(&count, &bits, &real);
    long* const counts = shmem_calloc(1, sizeof(long));
    unsigned* const masks = shmem_calloc(1, sizeof(unsigned));
    check_words(counts, masks, shmem_calloc(1, sizeof(float)));
    CHECK(shmem_atomic_fetch(&constant, next) == 4);
}
