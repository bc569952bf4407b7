/* The lock that guards all that is in native/. C libraries allocate without the GIL, and a hook must never
 * wait for it: the thread that holds it may be waiting for the hook's thread.
 *
 * A thread may take this lock while it holds the GIL. With the lock, it may only try for the GIL's mutex. */
#ifndef APROF_NATIVE_LOCK_H
#define APROF_NATIVE_LOCK_H

#include "cpython/compat.h"

typedef struct {
    /* Above 0 inside a hook, and while the thread holds the lock. Its calls of malloc then pass through:
     * one allocator may be built on another, and the core's own calls into libc can allocate. */
    int depth;
    int uncounted; /* above 0 while another source counts what this thread allocates */
} NativeThread;

EXTERN _Thread_local NativeThread native_thread;
EXTERN pthread_mutex_t native_mutex;

int native_lock_init(void); /* after journal_init(), so that a fork takes the two locks in their usual order */

HOT void
native_lock(void)
{
    native_thread.depth++;
    pthread_mutex_lock(&native_mutex);
}

HOT void
native_unlock(void)
{
    pthread_mutex_unlock(&native_mutex);
    native_thread.depth--;
}

#endif
