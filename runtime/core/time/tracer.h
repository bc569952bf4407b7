/* A call tracer on the frame-evaluation hook (PEP 523). Unlike a profile function, that sees
 * every thread, makes no frame objects, and leaves debuggers their slot. */
#ifndef APROF_TIME_TRACER_H
#define APROF_TIME_TRACER_H

#include "cpython/compat.h"

/* `listener` is None or a Listener from tracing.py. The ledger must be on. */
int tracer_start(PyObject *listener);
PyObject *tracer_read(void);
void tracer_merge_evicted(void); /* only for evict_dead_names() */
void tracer_stop(void);

#endif
