/* Tracks whether each call stack is running the program, an import or the profiler itself. It also holds the
 * flags that tell the allocator hooks when they may take their fast paths and skip that question. */
#ifndef APROF_ATTRIBUTION_ACTIVITY_H
#define APROF_ATTRIBUTION_ACTIVITY_H

#include "attribution/imports.h"
#include "cpython/interpreter.h"
#include "cpython/stack_ids.h"

/* All zeros for a stack that is running the program's own code. */
typedef struct {
    int32_t own_work; /* depth of calls into the profiler, whose allocations are in no row */
    ImportId import;  /* the innermost that is under way */
} Activity;

typedef struct {
    int own_work;    /* depth of own_work_begin() */
    int busy_stacks; /* how many of the thread's stacks, running or suspended, have a nonzero Activity */
    int own_stacks;  /* how many of those are in the profiler */
} ThreadActivity;

EXTERN THREAD_LOCAL ThreadActivity thread_activity;

void activity_init(void);
Activity activity_of_stack(const PyThreadState *thread);

/* Adds `change` to the running stack's activity, and returns the change that undoes it. Use this around code
 * that may run Python, and so may switch greenlets. */
Activity activity_add(Activity change);

/* The activity of the running stack. */
HOT Activity
activity_now(void)
{
    Activity now = thread_activity.busy_stacks ? activity_of_stack(attached_thread()) : (Activity){0};
    now.own_work += thread_activity.own_work;
    return now;
}

/* The hooks' fast paths are right only in the ordinary case, and they test just `thread` and `frees` to learn
 * that it holds. Any code that ends the ordinary case must reset those two. The general path sets them again
 * once it finds nothing unusual. */
typedef struct {
    /* The thread whose allocations may take the fast path, or NO_FAST_THREAD. A thread qualifies if none of
     * its stacks is in the profiler. That includes suspended greenlets, since they can resume at any moment.
     */
    PyThreadState *thread;
    /* That thread's `context_ver`, which Python and greenlet change when they switch to another task. */
    uint64_t context_version;
    /* Whether frees and probes may take their fast paths. That needs the ledger to be on, with no collection
     * running, no peak watch open, and no timeline that must read the clock at each event. */
    bool frees;
    /* For tests that compare the two paths. While it is set, every event takes the general path, with no
     * predictions, no reuse of blocks, and no cached contexts or leaves. The fast paths never read this
     * field. */
    bool disabled;
    /* Where the fast paths read the running thread, to compare it with `thread`. Normally this points to the
     * interpreter's own slot. To force the general path, another thread points it at a decoy that matches no
     * thread. It cannot reset `thread` instead, because a hook may be about to dereference that. */
    PyThreadState *const volatile *running_thread;
    bool is_interrupted;
} FastPath;

/* This cannot be NULL, because the running thread is NULL while nobody holds the GIL, and the two would
 * match. */
#define NO_FAST_THREAD ((PyThreadState *)1)

EXTERN FastPath fast_path;

HOT void
fast_path_close(void)
{
    fast_path.thread = NO_FAST_THREAD;
    POKE(fast_path.frees, false);
}

/* Sends the next event down the general path. Any thread may call it, with or without the GIL. */
void fast_path_interrupt(void);
void fast_path_end_interruption(void); /* call it before doing the work that the interruption asked for */

/* Marks C code as the profiler's own work, until own_work_end(). The code between must not run Python, which
 * could switch stacks. If it may, use activity_add(). */
HOT void
own_work_begin(void)
{
    ASSERT(holds_main_gil());
    thread_activity.own_work++;
    fast_path.thread = NO_FAST_THREAD;
}

HOT void
own_work_end(void)
{
    thread_activity.own_work--;
}

#endif
