/* Detects that this process is a fork's child, even if the fork bypassed Python's at-fork hooks, as uWSGI's
 * forks do. */
#ifndef APROF_FORKS_H
#define APROF_FORKS_H

#include "cpython/compat.h"

/* After an unannounced fork by the main thread, the child calls `callback` as soon as it runs Python code.
 *
 * Call it after every other handler that takes a lock is registered, so that a fork runs this one first. It
 * may wait for the GIL's holder, which may need any of those locks. */
int forks_watch(PyObject *callback);
void forks_announce(void); /* says that this thread's next fork will run Python's hooks */

bool forks_check_and_clear(void); /* true once after each fork, in the child */

/* Tells the fork handlers about the profiler's one Python thread. Call it with false just before starting
 * that thread, and then with true from the thread itself. */
void forks_note_own_thread(bool is_caller);

#endif
