/* Starts the allocation profiler by installing all its parts, and stops it by removing them. */
#ifndef APROF_START_STOP_H
#define APROF_START_STOP_H

#include "cpython/compat.h"
#include "attribution/detail.h"

/* Returns 1 once the profiler is on, or -1 with an exception set. Returns 0, with nothing changed, if the
 * interpreter's layout is unknown. */
int profiler_start(Detail wanted, int64_t timeline_ns, bool heap_at_gc);
void profiler_stop(void);

#endif
