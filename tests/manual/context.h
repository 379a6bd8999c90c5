/* What the manual's fragments of C take for granted. They are compiled, and never linked. */
#pragma once

#include <weft/weft.h>

extern weft_group* job;
extern weft_peer peer;
extern uint16_t id;
extern void* block;
extern size_t size;

void on_sent(void* user, weft_status status, const char* cause);
