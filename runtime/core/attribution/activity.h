/* Whether a thread is running the program, an import or the profiler itself, and whether the allocator
 * hooks may skip asking. */
#ifndef APROF_ATTRIBUTION_ACTIVITY_H
#define APROF_ATTRIBUTION_ACTIVITY_H

#include "cpython/interpreter.h"

typedef struct {
    int own_work;  /* depth of calls into the profiler, whose allocations are in no row */
    int importing; /* depth of imports */
} Activity;

EXTERN _Thread_local Activity activity;

/* The hooks' fast paths assume the ordinary case, and test only these two fields to know that it holds.
 * Whatever ends the ordinary case must reset them. The general path sets them again when it finds that
 * nothing unusual is going on. */
typedef struct {
    /* The thread that is running the program's own code, outside any import, or NO_FAST_THREAD. */
    PyThreadState *thread;
    /* Frees and probes may take their fast paths: the ledger is on, no collection is running, and no
     * timeline has to read the clock at each event. */
    bool frees;
    /* For tests, which compare the two paths: every event takes the general one, with no predictions, no
     * reuse of blocks, and no cached contexts or leaves. Only the general path reads this. */
    bool disabled;
} FastPath;

/* Not NULL, because that is the running thread while nobody holds the GIL. */
#define NO_FAST_THREAD ((PyThreadState *)1)

EXTERN FastPath fast_path;

HOT void
fast_path_close(void)
{
    fast_path.thread = NO_FAST_THREAD;
    fast_path.frees = false;
}

HOT void
own_work_begin(void)
{
    ASSERT(holds_main_gil());
    activity.own_work++;
    fast_path.thread = NO_FAST_THREAD;
}

HOT void
own_work_end(void)
{
    activity.own_work--;
}

#endif
