/* The lock that guards all that is in native/. C libraries allocate without the GIL, and a hook must never
 * wait for it: the thread that holds it may be waiting for the hook's thread.
 *
 * A thread may take this lock while it holds the GIL. With the lock, it may only try for the GIL's mutex. */
#ifndef APROF_NATIVE_LOCK_H
#define APROF_NATIVE_LOCK_H

#include "cpython/compat.h"
#include "base/spin_lock.h"

typedef struct {
    /* Above 0 inside a hook, and while the thread holds the lock. Its calls of malloc then pass through:
     * one allocator may be built on another, and the core's own calls into libc can allocate. */
    int depth;
    int uncounted; /* above 0 while another source counts what this thread allocates */
    /* The library that called operator new or strdup, which will call malloc from another. The first hook
     * that it reaches takes this. No flag could be reset afterwards instead, since `new` can throw. */
    const struct Library *asking_library;
    /* Of its last block without the GIL. The account serves the next one too, while `native_epoch` is the
     * same. */
    struct {
        const struct Library *library;
        uint32_t account;
        uint64_t epoch;
    } last;
} NativeThread;

typedef struct {
    bool is_taken;
    bool is_in_use; /* its holder may have changed something */
    int forks;      /* those under way that other threads are to wait for */
} NativeLock;

/* Changes whenever a thread's origin or an account's state may have. */
EXTERN uint64_t native_epoch;
EXTERN THREAD_LOCAL NativeThread native_thread;
EXTERN NativeLock the_native_lock;

bool
native_lock_init(void); /* after journal_init(), so that a fork takes the two locks in their usual order */

/* `function` is called in each new child, while that has one thread. `was_interrupted` says that another
 * thread was using the lock at the fork, so that what it guards may be half changed. */
void native_lock_call_in_child(void (*function)(bool was_interrupted));

void native_lock_take_slowly(bool is_taken); /* only for the next function */

/* For a thread whose depth is above 0 already. */
HOT void
native_lock_take(void)
{
    bool is_taken = !__atomic_exchange_n(&the_native_lock.is_taken, true, __ATOMIC_ACQUIRE);
    if (UNLIKELY(!is_taken || the_native_lock.forks)) {
        native_lock_take_slowly(is_taken);
    }
    POKE(the_native_lock.is_in_use, true);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
}

HOT void
native_lock_release(void)
{
    __atomic_store_n(&the_native_lock.is_in_use, false, __ATOMIC_RELEASE);
    spin_lock_release(&the_native_lock.is_taken);
}

HOT void
native_lock(void)
{
    native_thread.depth++;
    native_lock_take();
}

HOT void
native_unlock(void)
{
    native_lock_release();
    native_thread.depth--;
}

#endif
