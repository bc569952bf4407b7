#include "forks.h"
#include "cpython/interpreter.h"
#include "platform/clock.h"
#include "platform/process.h"

static PyObject *on_fork;
static int known_pid;
static unsigned long main_thread;
/* Forks are detected in two ways, since each can miss one. Comparing `known_pid` misses a child in a new PID
 * namespace that gets its parent's number. This flag, set by the fork handler, misses a raw clone(). */
static bool was_forked;
static THREAD_LOCAL bool is_announced, blocks_gil;
static const PyThreadState *own_thread; /* only compared, never dereferenced */
#define STARTING_THREAD ((PyThreadState *)1)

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

void
forks_note_own_thread(bool is_caller)
{
    POKE(own_thread, is_caller ? attached_thread() : STARTING_THREAD);
}

/* uWSGI releases the GIL, forks, and takes the GIL again in the child. If the profiler's thread held the GIL
 * at the moment of the fork, the child would wait for it for ever. So this waits, for about a minute at
 * most, until that thread has released the GIL, and then keeps the GIL free until the fork is over. */
static void
before_fork(void)
{
    enum { PAUSE_NS = 100000, MOST_PAUSES = 400000 };
    if (is_announced || !PEEK(own_thread) || !Py_IsInitialized() || thread_if_attached()) {
        return;
    }
    for (int i = 0; i < MOST_PAUSES && !(blocks_gil = gil_block_if_free(interpreter.main)); i++) {
        const PyThreadState *holder = gil_holder_now(interpreter.main);
        if (holder && holder != PEEK(own_thread) && PEEK(own_thread) != STARTING_THREAD) {
            return;
        }
        pause_for(PAUSE_NS);
    }
}

static void
in_parent(void)
{
    if (blocks_gil) {
        gil_unblock(interpreter.main);
    }
    is_announced = blocks_gil = false;
}

/* After a fork that Python was not told of, the parent's other threads are still listed in the child. Their
 * frames point into C stacks that the child's next thread will reuse, so reading those frames would crash. */
static void
forget_frames_of_other_threads(void)
{
    PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter.main);
    for (; thread; thread = PyThreadState_Next(thread)) {
        if (thread->thread_id != PyThread_get_thread_ident()) {
            thread_forget_frames(thread);
        }
    }
}

static void
in_child(void)
{
    if (!is_announced && Py_IsInitialized()) {
        forget_frames_of_other_threads();
    }
    if (own_thread && !is_announced && Py_IsInitialized()) {
        gil_forget_waiters(interpreter.main);
    }
    own_thread = NULL;
    was_forked = true;
    if (!is_announced && Py_IsInitialized() && PyThread_get_thread_ident() == main_thread) {
        Py_AddPendingCall(tell_python, NULL);
    }
    is_announced = blocks_gil = false;
    main_thread = PyThread_get_thread_ident();
}

int
forks_watch(PyObject *callback)
{
    static bool is_registered;
    if (!call_around_forks(&is_registered, before_fork, in_parent, in_child)) {
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    Py_XSETREF(on_fork, Py_NewRef(callback));
    known_pid = process_id();
    main_thread = *main_thread_slot();
    return 0;
}

bool
forks_check_and_clear(void)
{
    int pid = process_id();
    bool has_forked = was_forked || pid != known_pid;
    was_forked = false;
    known_pid = pid;
    return has_forked;
}
