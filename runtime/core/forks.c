#include "forks.h"
#include <unistd.h>

static PyObject *on_fork;
static pid_t known_pid;
static unsigned long main_thread;
/* A child in a new PID namespace can have its parent's number, and a raw clone() runs no handler. So each
 * of `known_pid` and this catches what the other misses. */
static bool was_forked;
static _Thread_local bool is_announced;

static int
tell_python(void *Py_UNUSED(argument))
{
    PyObject *result = was_forked ? PyObject_CallNoArgs(on_fork) : Py_NewRef(Py_None);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

void
forks_announce(void)
{
    is_announced = true;
}

static void
in_parent(void)
{
    is_announced = false;
}

static void
in_child(void)
{
    was_forked = true;
    if (!is_announced && Py_IsInitialized() && PyThread_get_thread_ident() == main_thread) {
        Py_AddPendingCall(tell_python, NULL);
    }
    is_announced = false;
    main_thread = PyThread_get_thread_ident();
}

int
forks_watch(PyObject *callback)
{
    if (!on_fork && (errno = pthread_atfork(NULL, in_parent, in_child))) {
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    Py_XSETREF(on_fork, Py_NewRef(callback));
    known_pid = getpid();
    main_thread = *main_thread_slot();
    return 0;
}

bool
forks_take_news(void)
{
    pid_t pid = getpid();
    bool is_news = was_forked || pid != known_pid;
    was_forked = false;
    known_pid = pid;
    return is_news;
}
