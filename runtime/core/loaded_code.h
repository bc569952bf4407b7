/* Searches the heap for the functions that should get probes, and for code objects whose replacement the
 * program could notice.
 *
 * The searches run no Python code, let other threads run, and change no reference count except of the objects
 * that they return or work on. Call them inside an UNINTERRUPTED guard.
 *
 * Code is *held* if anything refers to it besides functions, frames and its parent's constants. That includes
 * a weak reference, a sys.monitoring tool, and an integer that equals its id(). */
#ifndef APROF_LOADED_CODE_H
#define APROF_LOADED_CODE_H

#include "cpython/compat.h"

PyObject *functions_in_scope(void); /* a list */

/* Examines the code of these functions, the code nested in it, and the code that it is nested in. Returns
 * three lists: the code that is held; the code that any frame uses, whether running, suspended or finished;
 * and every function that uses any of the code. Code whose frame ends during the search may be wrongly
 * reported as held. */
PyObject *uses_of_code(PyObject *functions);

#endif
