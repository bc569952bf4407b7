#include "native/lock.h"

_Thread_local NativeThread native_thread;
NativeLock the_native_lock = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* A fork cannot simply hold the lock. Other libraries' fork handlers may run after ours, and wait for a
 * thread that is about to call malloc or free: OpenBLAS's joins its workers. So other threads stand back for
 * a fork, but only for this long. */
enum { PAUSES_FOR_FORK = 500, PAUSE_NS = 200000 };

static void (*in_child)(bool was_interrupted);

void
native_lock_wait_for_forks(void)
{
    int cancel_state; /* sleeping is a point at which a thread can be cancelled, and malloc is not */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    for (int i = 0; the_native_lock.forks && i < PAUSES_FOR_FORK; i++) {
        pthread_mutex_unlock(&the_native_lock.mutex);
        nanosleep(&(struct timespec){0, PAUSE_NS}, NULL);
        pthread_mutex_lock(&the_native_lock.mutex);
    }
    the_native_lock.forks = 0;
    pthread_setcancelstate(cancel_state, NULL);
}

/* The forking thread's own calls pass through until the fork is over, since a child's handlers may allocate
 * before ours has made the mutex usable. */
static void
before_fork(void)
{
    native_thread.depth++;
    pthread_mutex_lock(&the_native_lock.mutex);
    the_native_lock.forks++;
    pthread_mutex_unlock(&the_native_lock.mutex);
}

static void
after_fork_in_parent(void)
{
    pthread_mutex_lock(&the_native_lock.mutex);
    the_native_lock.forks -= the_native_lock.forks > 0;
    pthread_mutex_unlock(&the_native_lock.mutex);
    native_thread.depth--;
}

static void
after_fork_in_child(void)
{
    bool was_interrupted = the_native_lock.is_in_use;
    the_native_lock = (NativeLock){.mutex = PTHREAD_MUTEX_INITIALIZER};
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

int
native_lock_init(void)
{
    static bool is_registered;
    if (!is_registered && (errno = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child))) {
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    is_registered = true;
    return 0;
}
