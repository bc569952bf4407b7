#include "guards.h"
#include "wrappers.h"
#include "attribution/activity.h"
#include "attribution/collection_delay.h"
#include "base/schema.h"
#include "platform/process.h"

/* ---- Holding off signal handlers and collections ---- */

static THREAD_LOCAL struct {
    bool is_deferring, is_main_thread, is_own_thread;
} local;

void
guards_note_own_thread(void)
{
    local.is_own_thread = true;
}

/* Postpones or resumes signal handlers and collections. Python runs signal handlers only in the main thread,
 * so they wait while no thread counts as the main one. Blocking the signals would not work: the kernel would
 * deliver them to another thread, which would still flag them for the main thread. */
static void
set_deferring(bool wanted)
{
    if (wanted == local.is_deferring || !interpreter.layout_is_known) {
        return;
    }
    local.is_deferring = wanted;
    collection_delay_add(local.is_own_thread ? FOR_OWN_THREAD : FOR_ALL_THREADS, wanted ? 1 : -1);
    if (wanted) {
        local.is_main_thread = *main_thread_slot() == PyThread_get_thread_ident();
    }
    if (local.is_main_thread) {
        act_as_main_thread(interpreter.main, !wanted);
    }
}

bool
guards_init(void)
{
    static bool is_registered;
    return call_around_forks(&is_registered, NULL, NULL, collection_delay_forget_other_threads);
}

/* ---- The callable ---- */

/* From 3.14 a signal handler can raise after __enter__ has returned but before the `with` block has begun.
 * The interpreter then releases the __exit__ that it had looked up, without calling it. To cover that, a
 * bound EXITING guard sets `is_due` when its instance is entered, and calls itself from its deallocator if it
 * was never called. */
typedef struct {
    PyObject_HEAD
    vectorcallfunc vectorcall;
    PyObject *callable;
    PyObject *instance; /* only if EXITING and bound */
    bool is_due;
    GuardRole role;
} Guard;

/* The most recently bound __exit__, borrowed. `with` looks up __exit__ just before it calls __enter__, and
 * keeps the GIL in between, so this is the __exit__ that belongs to the next __enter__. */
static Guard *newest_exit;

static PyObject *
call_guarded(Guard *guard, PyObject *const *arguments, size_t count, PyObject *names)
{
    bool was_deferring = local.is_deferring;
    set_deferring(guard->role != INTERRUPTIBLE);
    PyObject *result = PyObject_Vectorcall(guard->callable, arguments, count, names);
    set_deferring(was_deferring);
    return result;
}

static PyObject *
guard_call(PyObject *self, PyObject *const *arguments, size_t count, PyObject *names)
{
    Guard *guard = (Guard *)self, *exit = NULL;
    if (guard->role == ENTERING && newest_exit && PyVectorcall_NARGS(count) &&
        newest_exit->instance == arguments[0]) {
        exit = (Guard *)Py_NewRef(newest_exit);
    }
    guard->is_due = false;
    PyObject *result = call_guarded(guard, arguments, count, names);
    if (exit) {
        exit->is_due = result;
        Py_DECREF(exit);
    }
    return result;
}

/* Takes over the reference to `callable`, which may be NULL. The object is zeroed, since a walk could take
 * stale bytes between its fields for a pointer. */
static Guard *
guard_around(PyObject *callable, GuardRole role)
{
    Guard *guard = callable ? (Guard *)PyType_GenericAlloc(&GuardType, 0) : NULL;
    if (!guard) {
        Py_XDECREF(callable);
        return NULL;
    }
    guard->vectorcall = guard_call;
    guard->callable = callable;
    guard->role = role;
    return guard;
}

PyObject *
guard_new(PyObject *callable, GuardRole role)
{
    return (PyObject *)guard_around(wrapper_new(callable, AS_OWN_WORK), role);
}

static PyObject *
bound_exit(Guard *guard, PyObject *instance)
{
    Guard *bound = guard_around(PyMethod_New(guard->callable, instance), EXITING);
    if (bound) {
        bound->instance = instance; /* borrowed: the bound method keeps the instance alive */
        newest_exit = bound;
    }
    return (PyObject *)bound;
}

static PyObject *
guard_get(PyObject *self, PyObject *instance, PyObject *Py_UNUSED(owner))
{
    Guard *guard = (Guard *)self;
    if (!instance || instance == Py_None || guard->instance) {
        return Py_NewRef(self);
    }
    own_work_begin();
    PyObject *bound = guard->role == EXITING ? bound_exit(guard, instance) : PyMethod_New(self, instance);
    own_work_end();
    return bound;
}

static void
guard_dealloc(PyObject *self)
{
    Guard *guard = (Guard *)self;
    PyObject_GC_UnTrack(self);
    if (newest_exit == guard) {
        newest_exit = NULL;
    }
    if (guard->is_due && PyErr_Occurred()) {
        PyObject *type, *value, *traceback;
        PyErr_Fetch(&type, &value, &traceback);
        Py_XDECREF(call_guarded(guard, (PyObject *[]){type, Py_None, Py_None}, 3, NULL));
        PyErr_Restore(type, value, traceback);
    }
    Py_DECREF(guard->callable);
    PyObject_GC_Del(self);
}

static int
guard_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((Guard *)self)->callable);
    return 0;
}

/* Name, docstring and the rest come from the guarded callable. */
static PyObject *
guard_getattr(PyObject *self, PyObject *name)
{
    return PyObject_GetAttr(((Guard *)self)->callable, name);
}

PyTypeObject GuardType = {
    PyVarObject_HEAD_INIT(NULL, 0).tp_name = MODULE_NAME ".Guard",
    .tp_basicsize = sizeof(Guard),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(Guard, vectorcall),
    .tp_call = PyVectorcall_Call,
    .tp_descr_get = guard_get,
    .tp_getattro = guard_getattr,
    .tp_traverse = guard_traverse,
    .tp_dealloc = guard_dealloc,
};
