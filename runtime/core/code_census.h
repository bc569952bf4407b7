/* Finds the code objects that the program could tell from a rewritten copy.
 *
 * Code is *held* if anything refers to it besides functions, frames and its parent's constants. That includes
 * a weak reference, a sys.monitoring tool, and an integer that is its id(). */
#ifndef APROF_CODE_CENSUS_H
#define APROF_CODE_CENSUS_H

#include "cpython/compat.h"

/* `objects` lists all that the collector tracks. Returns two lists: the code that is held, and the code that
 * a frame has, be it running, suspended or finished. It runs no Python code. The collector must be off. */
PyObject *code_census(PyObject *objects);

#endif
