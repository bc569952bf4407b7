/* The native lock, which guards all the state in native/.
 *
 * C libraries allocate without the GIL, and a hook must never wait for the GIL, because its holder may be
 * waiting for the hook's thread. The lock order follows from that: a thread may take this lock while it holds
 * the GIL, but while it holds this lock it may only try-lock the GIL's mutex. */
#ifndef APROF_NATIVE_LOCK_H
#define APROF_NATIVE_LOCK_H

#include "cpython/compat.h"
#include "base/spin_lock.h"

typedef struct {
    /* Above 0 inside a hook, and while the thread holds the lock. The thread's calls of malloc then pass
     * through uncounted, because one allocator may be built on another, and the core's own calls into libc
     * can allocate. */
    int depth;
    int uncounted; /* above 0 while another hook, such as NumPy's, counts this thread's blocks */
    /* The library that called operator new or strdup, which in turn calls malloc from another library. The
     * first hook that runs consumes this value. It could not be reset after the call instead, because `new`
     * can throw. */
    const struct Library *asking_library;
    /* The library and account of the thread's last block without the GIL. The next block from that library
     * can use the same account, as long as `native_epoch` has not changed. */
    struct {
        const struct Library *library;
        uint32_t account;
        uint64_t epoch;
    } last;
    uintptr_t stack_low, stack_high; /* the part of its stack that unwinding has shown to exist */
} NativeThread;

typedef struct {
    bool is_taken;
    bool is_in_use; /* the holder may be in the middle of a change */
    int forks;      /* how many forks are under way, which other threads should wait for */
} NativeLock;

/* Incremented whenever a thread's origin or an account's state may have changed. That invalidates each
 * thread's `last`. */
EXTERN uint64_t native_epoch;
EXTERN THREAD_LOCAL NativeThread native_thread;
EXTERN NativeLock the_native_lock;

/* Call it after journal_init(), so that a fork takes the two locks in the usual order. */
bool native_lock_init(void);

/* Registers a function to call in each fork's child, while the child still has one thread. `was_interrupted`
 * says that another thread was using the lock at the fork, so the guarded state may be half changed. */
void native_lock_call_in_child(void (*function)(bool was_interrupted));

void native_lock_take_slowly(bool is_taken); /* the slow path of native_lock_take() */

/* Takes the lock for a thread whose `depth` is already above 0. */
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
