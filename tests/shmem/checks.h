#pragma once

#include <shmem.h>

#define CHECK(condition) check((condition), #condition, __FILE__, __LINE__)
void check(int holds, const char* condition, const char* file, int line);

extern int me;
extern int pes;
extern int next;
extern int previous;

void check_heap(void);
void check_fixed_heap(void);
void check_rma(void);
void check_many_gets(void);
void check_atomics(void);
void check_ordering(void);
void check_progress(void);
void check_waits(void);
void check_locks(void);
void check_threads(void);
void check_teams(void);
void check_collectives(void);
void check_active_sets(void);
void make_mistake(const char* name);
