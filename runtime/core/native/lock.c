#include "native/lock.h"

_Thread_local NativeThread native_thread;
pthread_mutex_t native_mutex = PTHREAD_MUTEX_INITIALIZER;

static void
before_fork(void)
{
    native_lock();
}

static void
after_fork(void)
{
    native_unlock();
}

int
native_lock_init(void)
{
    static bool is_registered;
    if (!is_registered && (errno = pthread_atfork(before_fork, after_fork, after_fork))) {
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    is_registered = true;
    return 0;
}
