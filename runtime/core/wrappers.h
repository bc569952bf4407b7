/* Wrappers are callables that mark a call as the profiler's own work, the program's, or an import. They add
 * no Python frame. */
#ifndef APROF_WRAPPERS_H
#define APROF_WRAPPERS_H

#include "cpython/compat.h"

typedef enum { AS_OWN_WORK, AS_PROGRAM, AS_IMPORT } Role;

EXTERN PyTypeObject WrapperType;

PyObject *wrapper_new(PyObject *callable, Role role);

/* Calls `before(arguments)`, which returns the arguments to use and a function `after`. Then calls
 * `function`, and `after` with its result, or with None if it raised. */
PyObject *call_between(PyObject *before, PyObject *function, PyObject *arguments, PyObject *keywords);

PyObject *run_as_main(PyObject *callable, PyObject *arguments);

#endif
