/* Whether a call stack is running the program, an import or the profiler itself, and whether the allocator
 * hooks may skip asking. */
#ifndef APROF_ATTRIBUTION_ACTIVITY_H
#define APROF_ATTRIBUTION_ACTIVITY_H

#include "cpython/interpreter.h"
#include "cpython/stack_ids.h"

/* All zeros for a stack that is running the program's own code. */
typedef struct {
    int32_t own_work;  /* depth of calls into the profiler, whose allocations are in no row */
    int32_t importing; /* depth of imports */
} Activity;

typedef struct {
    int own_work;    /* depth of own_work_begin() */
    int busy_stacks; /* how many of the thread's stacks have an activity, be they running or suspended */
} ThreadActivity;

EXTERN THREAD_LOCAL ThreadActivity thread_activity;

void activity_init(void);
Activity activity_of_stack(const PyThreadState *thread);

/* Adds to the running stack's activity, for a stretch in which Python code may run. It returns the change
 * that undoes this one. */
Activity activity_add(Activity change);

/* Of the running stack. */
HOT Activity
activity_now(void)
{
    Activity now = thread_activity.busy_stacks ? activity_of_stack(attached_thread()) : (Activity){0};
    now.own_work += thread_activity.own_work;
    return now;
}

/* The hooks' fast paths assume the ordinary case, and test only these two fields to know that it holds.
 * Whatever ends the ordinary case must reset them. The general path sets them again when it finds that
 * nothing unusual is going on. */
typedef struct {
    /* The running thread, if none of its stacks is in an import or in the profiler, or NO_FAST_THREAD. A
     * suspended greenlet counts, since it can be resumed at any moment. */
    PyThreadState *thread;
    /* Frees and probes may take their fast paths: the ledger is on, no collection is running, and no
     * timeline has to read the clock at each event. */
    bool frees;
    /* For tests, which compare the two paths: every event takes the general one, with no predictions, no
     * reuse of blocks, and no cached contexts or leaves. Only the general path reads this. */
    bool disabled;
    /* Where the fast paths look for the running thread: the interpreter's slot, or a decoy while another
     * thread has work for the general path. `thread` itself must not change under a hook's feet. */
    PyThreadState *const volatile *running_thread;
    bool is_interrupted;
} FastPath;

/* Not NULL, because that is the running thread while nobody holds the GIL. */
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
void fast_path_end_interruption(void); /* call it before the work that was asked for */

/* For a stretch of C that runs no Python code, and so cannot switch stacks. Otherwise use activity_add(). */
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
