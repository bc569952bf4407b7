#include "cpython/layout.h"
#include "cpython/freelists.h"
#include "cpython/interpreter.h"

static bool
threads_are_where_expected(PyInterpreterState *interp)
{
    PyThreadState *thread = attached_thread();
    return _PyRuntime.interpreters.main == interp && thread->interp == interp &&
           thread->id == PyThreadState_GetID(thread) && gil_is_where_expected(interp) &&
           *running_thread_slot(interp) == thread;
}

/* The free lists must be open. */
static bool
layout_matches_headers(void)
{
    PyInterpreterState *interp = PyInterpreterState_Main();
    int collector_was_enabled = PyGC_Enable();
    bool matches = published_layout_matches() && interp->gc.enabled == 1;
    PyGC_Disable(); /* also keeps a collection from emptying the free lists during the check */
    matches = matches && interp->gc.enabled == 0 && freelists_are_where_expected() &&
              threads_are_where_expected(interp);
    if (collector_was_enabled) {
        PyGC_Enable();
    }
    return matches;
}

void
layout_check(void)
{
    /* On a reload the free lists may be closed, which would fail the check. */
    if (interpreter.layout_is_known) {
        return;
    }
    interpreter.main = PyInterpreterState_Main();
    interpreter.layout_is_known = layout_matches_headers();
    if (interpreter.layout_is_known) {
        interpreter.running_thread = running_thread_slot(interpreter.main);
    }
}
