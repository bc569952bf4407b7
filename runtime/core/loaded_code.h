/* Searches the heap for functions that are to get probes, and for code that the program could tell from a
 * rewritten copy. The searches run no Python code, let other threads run, and raise the reference counts of
 * nothing but what they find. Call them in an UNINTERRUPTED guard.
 *
 * Code is *held* if anything refers to it besides functions, frames and its parent's constants. That includes
 * a weak reference, a sys.monitoring tool, and an integer that is its id(). */
#ifndef APROF_LOADED_CODE_H
#define APROF_LOADED_CODE_H

#include "cpython/compat.h"

PyObject *functions_in_scope(void); /* a list */

/* Examines the code of these functions, what is nested in it, and what it is nested in. Returns three lists:
 * the code that is held; the code that a frame has, be it running, suspended or finished; and every function
 * that has any of the code. Code whose frame ends during the search may be taken for held. */
PyObject *uses_of_code(PyObject *functions);

#endif
