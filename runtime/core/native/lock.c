#include "native/lock.h"
#include "platform/clock.h"
#include "platform/process.h"

THREAD_LOCAL NativeThread native_thread;
NativeLock the_native_lock;
uint64_t native_epoch;

/* The lock cannot simply be held across a fork. Other libraries' fork handlers may run after ours and wait
 * for a thread that is about to call malloc or free; OpenBLAS's handler joins its workers, for example. So
 * other threads only pause while a fork is under way, and for at most a tenth of a second in all, after which
 * they go ahead. */
enum { PAUSES_FOR_FORK = 500, PAUSE_NS = 200000 };

static void (*in_child)(bool was_interrupted);

static void
take(void)
{
    spin_lock_take(&the_native_lock.is_taken);
}

static void
release(void)
{
    spin_lock_release(&the_native_lock.is_taken);
}

void
native_lock_take_slowly(bool is_taken)
{
    if (!is_taken) {
        take();
    }
    for (int i = 0; the_native_lock.forks && i < PAUSES_FOR_FORK; i++) {
        release();
        pause_for(PAUSE_NS);
        take();
    }
    the_native_lock.forks = 0;
}

/* The forking thread's own calls of malloc pass through until the fork is over. In the child, other
 * libraries' handlers may allocate before ours has reset the lock. */
static void
before_fork(void)
{
    native_thread.depth++;
    take();
    the_native_lock.forks++;
    release();
}

static void
after_fork_in_parent(void)
{
    take();
    the_native_lock.forks -= the_native_lock.forks > 0;
    release();
    native_thread.depth--;
}

static void
after_fork_in_child(void)
{
    bool was_interrupted = the_native_lock.is_in_use;
    the_native_lock = (NativeLock){0};
    if (in_child) {
        in_child(was_interrupted);
    }
    native_thread.depth--;
}

void
native_lock_call_in_child(void (*function)(bool was_interrupted))
{
    in_child = function;
}

bool
native_lock_init(void)
{
    static bool is_registered;
    return call_around_forks(&is_registered, before_fork, after_fork_in_parent, after_fork_in_child);
}
