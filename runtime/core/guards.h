/* Callables that keep the program's signal handlers and finalizers out of the profiler's changes of state.
 * Either could call the profiler again, and a handler could raise, with a change half made. */
#ifndef APROF_GUARDS_H
#define APROF_GUARDS_H

#include "cpython/compat.h"

typedef enum {
    UNINTERRUPTED, /* Python's signal handlers and automatic collections wait until the call returns */
    INTERRUPTIBLE, /* undoes that, for one call inside such a call */
    ENTERING,      /* uninterrupted, and the __enter__ of a class whose __exit__ is EXITING */
    EXITING,       /* uninterrupted, and called even if a signal handler raises just after __enter__ */
} GuardRole;

EXTERN PyTypeObject GuardType;

bool guards_init(void);
void guards_renew_collection_delay(void); /* which another thread's call of gc.collect() ends */

/* The call is also the profiler's own work. */
PyObject *guard_new(PyObject *callable, GuardRole role);

#endif
