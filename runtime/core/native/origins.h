/* Finds the origin of a malloc call: the Python instruction that the C code is working for.
 *
 * A thread without the GIL cannot look that up, because the GIL guards the core's tables. So the context is
 * recorded in advance, when an extension releases the GIL or begins to wait for its own threads. From then
 * until the call returns, the Python thread is called a waiter. */
#ifndef APROF_NATIVE_ORIGINS_H
#define APROF_NATIVE_ORIGINS_H

#include "native/bindings.h"
#include "ledger/ledger.h"

/* Where a request came from. If neither `context` nor `thread` is set, no Python call can be charged. */
typedef struct {
    Context *context;
    /* A Python thread that released the GIL without passing through a hook. Its context is looked up at the
     * next flush that holds the GIL. */
    PyThreadState *thread;
    bool is_own_work;
} Origin;

/* Returns the context of the GIL's holder, or NULL during the profiler's own work. Call it with the GIL and
 * without the native lock. It commits the pending block only if that block's header has been written. */
Context *context_of_gil_holder(PyThreadState *thread);

/* ---- With the native lock ---- */

/* Makes the calling thread a waiter in `library`. A NULL `context` means the profiler's own work. */
void waiter_begin(Context *context, const Library *library, unsigned long native_id);
Context *waiter_end(void); /* returns the waiter's context if it was in a third-party library, or NULL */

/* Returns the origin for the calling thread, which does not hold the GIL. A library's own thread gets the
 * context of the Python call that is waiting for it, provided that there is only one candidate. */
Origin origin_without_gil(const Library *library);

Context *busiest_waiter(void); /* the waiter in a third-party library that used the most CPU, or NULL */
void waiters_keep_names(void); /* keeps the names in the waiters' contexts from being evicted */
void waiters_clear(void);
void waiters_keep_only_own(void); /* for a fork's child, which has only the forking thread */

#endif
