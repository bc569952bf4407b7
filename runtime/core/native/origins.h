/* Which Python instruction is behind what a thread does in C.
 *
 * A thread without the GIL cannot work that out, since the core's tables are the GIL's. So it is worked out
 * just before: as an extension lets go of the GIL, or begins to wait for its own threads. From then until it
 * is back, the Python thread is a waiter. */
#ifndef APROF_NATIVE_ORIGINS_H
#define APROF_NATIVE_ORIGINS_H

#include "native/bindings.h"
#include "ledger/ledger.h"

/* Where a request came from. If neither is set, no Python call can be blamed. */
typedef struct {
    Context *context;
    /* A thread that let go of the GIL unseen. Its context is found when someone next holds the GIL. */
    PyThreadState *thread;
    bool is_own_work;
} Origin;

/* With the GIL, and without the native lock. It commits no block whose header may be unwritten. NULL for the
 * profiler's own work. */
Context *context_of_gil_holder(PyThreadState *thread);

/* ---- With the native lock ---- */

void waiter_begin(Context *context, const Library *library, unsigned long native_id);
Context *waiter_end(void); /* returns its context, if the wait could have been for a library's work */

/* For the calling thread, which does not hold the GIL. A library's own thread gets the context of the call
 * that is waiting for it, if only one can be. */
Origin origin_without_gil(const Library *library);

Context *busiest_waiter(void); /* of those that may be waiting for a library's work, or NULL */
void waiters_keep_names(void); /* during a fold */
void waiters_clear(void);
void waiters_keep_only_own(void); /* in a child, which has none of its parent's other threads */

#endif
