/* Puts every part of the allocation profiler in place, and takes it away again. */
#ifndef APROF_SWITCHING_H
#define APROF_SWITCHING_H

#include "cpython/compat.h"

/* 1 once on; 0, with nothing changed, if the interpreter's layout is unknown; -1 with an exception. */
int switch_on(uint32_t callers, bool threads, int64_t timeline_ns, bool heap_at_gc);
void switch_off(void);

#endif
