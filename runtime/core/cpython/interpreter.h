/* The main interpreter, which is the only one that is profiled, and its GIL, which guards all of the
 * core's state. */
#ifndef APROF_CPYTHON_INTERPRETER_H
#define APROF_CPYTHON_INTERPRETER_H

#include "cpython/compat.h"

typedef struct {
    PyInterpreterState *main;
    PyThreadState *const volatile *running_thread; /* see running_thread_slot() */
    /* If false, nothing may write to the interpreter's structs or follow their pointers. */
    bool layout_is_known;
} Interpreter;

EXTERN Interpreter interpreter;

/* Whether the caller holds the GIL that guards the core's state. */
HOT bool
holds_main_gil(void)
{
    if (LIKELY(under_one_gil())) {
        return true;
    }
    PyThreadState *thread = attached_thread();
    return thread && gil_of(thread->interp) == gil_of(interpreter.main);
}

#endif
