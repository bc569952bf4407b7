/* The core's own threads, and what they wait on. */
#ifndef APROF_PLATFORM_THREADS_H
#define APROF_PLATFORM_THREADS_H

#include "platform/compiler.h"

typedef struct {
    int process; /* the id of the process that started the thread, or 0. A fork's child has no such thread */
    int native_id;
    uintptr_t handle;
    void (*run)(void);
} OwnThread;

/* Starts a thread with all signals blocked, so that the program's signals go to the program's threads. A
 * `stack_size` of 0 means the default. Returns false, with errno set, on failure. */
bool own_thread_start(OwnThread *thread, void (*run)(void), size_t stack_size);
void own_thread_join(OwnThread *thread); /* returns once the system no longer lists the thread */

bool has_other_threads(void);

/* Gives the bounds of the calling thread's C stack, or leaves both as they are if those are unknown. */
void find_stack_bounds(void **lowest, size_t *size);

/* Sleeps while *word is `value`, for at most that long. It may return early, so the caller must check
 * again. */
void wait_while_equal(int *word, int value, int64_t nanoseconds);
void wake_waiter(int *word); /* wakes one thread that is waiting on the word */

/* Storage for the system's own mutex, which is also the type that CPython's GIL uses. All zeros is
 * unlocked. */
typedef struct {
    uint64_t opaque[8];
} Mutex;

void mutex_lock(Mutex *mutex);
bool mutex_try_lock(Mutex *mutex);
void mutex_unlock(Mutex *mutex);

/* Wakes the threads that wait on one of CPython's condition variables, which has this mutex. */
void condition_wake_all(Mutex *mutex, void *condition);

/* For the child of a fork: makes one of CPython's mutexes and its condition variable as new, forgetting the
 * threads that held or awaited them. */
void mutex_and_condition_reset(Mutex *mutex, void *condition);

#endif
