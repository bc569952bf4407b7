/* Puts every part of the allocation profiler in place, and takes it away again. */
#ifndef APROF_START_STOP_H
#define APROF_START_STOP_H

#include "cpython/compat.h"

/* 1 once on; 0, with nothing changed, if the interpreter's layout is unknown; -1 with an exception. */
int profiler_start(uint32_t callers, bool threads, int64_t timeline_ns, bool heap_at_gc);
void profiler_stop(void);

#endif
