/* Notices that this process is a forked child, also where the fork bypassed Python's hooks, as uWSGI's do. */
#ifndef APROF_FORKS_H
#define APROF_FORKS_H

#include "cpython/compat.h"

/* After an unannounced fork by the main thread, the child calls `callback` as soon as it runs Python code. */
int forks_watch(PyObject *callback);
void forks_announce(void); /* this thread's next fork runs Python's hooks */

bool forks_check_and_clear(void); /* true once after each fork, in the child */

/* Called as the profiler's one Python thread is started, and then by that thread. */
void forks_note_own_thread(bool is_caller);

#endif
