/* A guard is a callable that keeps the program's signal handlers and finalizers from running while the
 * profiler changes its state. Either kind of code could call the profiler again, and a handler could raise an
 * exception, while the change is half made. */
#ifndef APROF_GUARDS_H
#define APROF_GUARDS_H

#include "cpython/compat.h"

typedef enum {
    UNINTERRUPTED, /* Python's signal handlers and automatic collections wait until the call returns */
    INTERRUPTIBLE, /* undoes UNINTERRUPTED for one nested call */
    ENTERING,      /* uninterrupted, and the __enter__ of a class whose __exit__ is EXITING */
    EXITING,       /* uninterrupted, and called even if a signal handler raises just after __enter__ */
} GuardRole;

EXTERN PyTypeObject GuardType;

bool guards_init(void);
void guards_note_own_thread(void); /* call it as the profiler's thread begins, outside any guard */

/* Returns a guard around `callable`. Its calls also count as the profiler's own work. */
PyObject *guard_new(PyObject *callable, GuardRole role);

#endif
