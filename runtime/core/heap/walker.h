/* Starts the walker, a copy of the process that walks the heap, and reads what it found.
 *
 * The program does not notice the copy (see platform/process_copy.h). However the copy ends, even by a crash,
 * the program only has to reap it. */
#ifndef APROF_HEAP_WALKER_H
#define APROF_HEAP_WALKER_H

#include "heap/result.h"

EXTERN PyTypeObject WalkerType;

/* Whether a walker is running for this process or its program. A program gets only one walker at a time,
 * because each can grow to the size of its process. `program` is the PID of the program's first process. */
bool walker_must_wait(int program);

/* Returns a Walker, or None if another walker is running, or NULL with an exception set. No collection may be
 * under way. Of the request it takes what a caller can choose, and fills in the rest. */
PyObject *walker_start(int program, WalkRequest request);

#endif
