/* Starts a copy of the process that walks the heap, and reads what it found.
 *
 * The copy is cloned with no exit signal. So the program gets no SIGCHLD, wait() does not see the copy, and
 * no fork handler runs. Whatever happens to the copy, the program only has to reap it. */
#ifndef APROF_HEAP_WALKER_H
#define APROF_HEAP_WALKER_H

#include "cpython/compat.h"

EXTERN PyTypeObject WalkerType;

/* Returns a Walker, or NULL with an exception. No collection may be under way. */
PyObject *walker_start(uint32_t most_paths, int64_t smallest);

#endif
