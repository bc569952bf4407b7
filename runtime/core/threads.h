/* What each thread is doing, and the gate that lets the common case skip asking. */
#ifndef APROF_THREADS_H
#define APROF_THREADS_H

#include "tables.h"

typedef struct {
    int own_work;  /* depth of calls into the profiler, whose allocations are in no row */
    int importing; /* depth of imports */
} Activity;

extern _Thread_local Activity activity;

typedef struct {
    PyInterpreterState *interp; /* the main interpreter, the only one that is profiled */
    PyThreadState *const volatile *running;
    /* The thread whose allocations need only their frame, or GATE_SHUT. Anything that makes
     * that untrue shuts the gate; the general path opens it again. */
    PyThreadState *quick_thread;
    bool quick_frees;
} Gate;

#define GATE_SHUT ((PyThreadState *)1)

extern Gate gate;

HOT void
gate_shut(void)
{
    gate.quick_thread = GATE_SHUT;
    gate.quick_frees = false;
}

/* Whether the caller holds the GIL that guards the core's state. */
HOT bool
holds_main_gil(void)
{
    if (LIKELY(under_one_gil())) {
        return true;
    }
    PyThreadState *thread = attached_thread();
    return thread && gil_of(thread->interp) == gil_of(gate.interp);
}

HOT void
own_work_begin(void)
{
    activity.own_work++;
    gate.quick_thread = GATE_SHUT;
}

HOT void
own_work_end(void)
{
    activity.own_work--;
}

int threads_init(void);
Text thread_name(PyThreadState *thread);

/* The context variable behind label(). Its values are ids that runtime/labels.py explains. */
extern PyObject *label_variable;
uint32_t label_of_running_thread(void);
uint32_t label_of_paused_thread(PyThreadState *thread);

int64_t monotonic_ns(void);

#endif
