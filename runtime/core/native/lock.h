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

typedef struct {
    pthread_mutex_t mutex;
    bool is_in_use; /* the mutex's holder may have changed something */
    int forks;      /* those under way that other threads are to wait for */
} NativeLock;

EXTERN _Thread_local NativeThread native_thread;
EXTERN NativeLock the_native_lock;

int
native_lock_init(void); /* after journal_init(), so that a fork takes the two locks in their usual order */

/* `function` is called in each new child, while that has one thread. `was_interrupted` says that another
 * thread was using the lock at the fork, so that what it guards may be half changed. */
void native_lock_call_in_child(void (*function)(bool was_interrupted));

void native_lock_wait_for_forks(void); /* only for native_lock() */

HOT void
native_lock(void)
{
    native_thread.depth++;
    pthread_mutex_lock(&the_native_lock.mutex);
    if (UNLIKELY(the_native_lock.forks)) {
        native_lock_wait_for_forks();
    }
    POKE(the_native_lock.is_in_use, true);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

HOT void
native_unlock(void)
{
    __atomic_store_n(&the_native_lock.is_in_use, false, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&the_native_lock.mutex);
    native_thread.depth--;
}

#endif
