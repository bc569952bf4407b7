/* Starts a copy of the process that walks the heap, and reads what it found.
 *
 * The copy is cloned with no exit signal. So the program gets no SIGCHLD, wait() does not see the copy, and
 * no fork handler runs. Whatever happens to the copy, the program only has to reap it. */
#ifndef APROF_HEAP_WALKER_H
#define APROF_HEAP_WALKER_H

#include "cpython/compat.h"

EXTERN PyTypeObject WalkerType;

/* A program has one walker at a time, since each can come to the size of its process. `program` is the PID of
 * its first process. */
bool walker_must_wait(int program);

/* Returns a Walker, None if it must wait, or NULL with an exception. No collection may be under way. */
PyObject *walker_start(int program, uint32_t most_paths, int64_t smallest);

#endif
