/* Gets the profiler's thread its turns with the GIL, while someone is waiting for what it does.
 *
 * A thread that waits for the GIL asks for it only after 5 ms in which no one has let go of it. A program
 * that lets go more often, for a quick system call, takes it back before the waiter has woken, and so can
 * starve it for minutes. So a further thread asks on its behalf, now and then. */
#ifndef APROF_GIL_TURNS_H
#define APROF_GIL_TURNS_H

#include "cpython/compat.h"

/* Has that done this often for the caller, which is always the same thread. 0 ends it, which a fork and the
 * exit must wait for. */
void gil_turns_every(int64_t period_ns);

#endif
