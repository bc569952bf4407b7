/* Callables that tell the ledger whose work a call is, without adding a frame of their own. */
#ifndef APROF_WRAPPERS_H
#define APROF_WRAPPERS_H

#include "cpython/compat.h"

typedef enum { AS_OWN_WORK, AS_PROGRAM, AS_IMPORT } Role;

EXTERN PyTypeObject WrapperType;

PyObject *wrapper_new(PyObject *callable, Role role);
PyObject *run_as_main(PyObject *callable, PyObject *arguments);

#endif
