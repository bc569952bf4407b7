#include "shutdown.h"
#include "start_stop.h"
#include "time/sampler.h"
#include "time/tracer.h"
#include "ledger/ledger.h"

static void
stop_everything(PyObject *Py_UNUSED(capsule))
{
    /* If a frame is running, Python is not exiting: the program has called atexit._clear(). */
    PyThreadState *thread = attached_thread();
    if (!python_is_finalizing() && *current_frame_slot(thread) != bottom_frame(thread)) {
        return;
    }
    sampler_stop();
    tracer_stop();
    if (ledger.on) {
        profiler_stop();
    }
}

static PyObject *
do_nothing(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(ignored))
{
    Py_RETURN_NONE;
}

/* Python releases the exit handlers after the last one has run, and before it tears anything down. So
 * stop_everything() is the destructor of a capsule that only a do-nothing handler refers to. */
static int
stop_after_exit_handlers(void)
{
    static PyMethodDef definition = {"aprof_shutdown", do_nothing, METH_NOARGS, NULL};
    PyObject *atexit = PyImport_ImportModule("atexit");
    PyObject *capsule = atexit ? PyCapsule_New(&definition, NULL, stop_everything) : NULL;
    PyObject *result =
        capsule ? PyObject_CallMethod(atexit, "register", "N", PyCFunction_New(&definition, capsule)) : NULL;
    Py_XDECREF(result);
    Py_XDECREF(capsule);
    Py_XDECREF(atexit);
    return result ? 0 : -1;
}

/* The fallback if the handlers were cleared: a capsule in the interpreter's dict, which Python clears before
 * it finalizes the collector and the built-in types. */
static int
stop_with_interpreter(void)
{
    PyObject *dict = PyInterpreterState_GetDict(interpreter.main);
    PyObject *capsule = dict ? PyCapsule_New(&interpreter, NULL, stop_everything) : PyErr_NoMemory();
    int status = capsule ? PyDict_SetItemString(dict, MODULE_NAME, capsule) : -1;
    Py_XDECREF(capsule);
    return status;
}

int
shutdown_watch(void)
{
    static bool is_watching;
    if (is_watching) { /* the module was loaded again */
        return 0;
    }
    is_watching = true;
    return stop_after_exit_handlers() < 0 ? -1 : stop_with_interpreter();
}
