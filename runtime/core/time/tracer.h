/* A call tracer that uses the frame-evaluation hook (PEP 523). Unlike sys.setprofile(), that hook sees every
 * thread, creates no frame objects, and leaves the profile function free for debuggers. */
#ifndef APROF_TIME_TRACER_H
#define APROF_TIME_TRACER_H

#include "cpython/compat.h"

/* `listener` is None or a Listener from tracing.py. The ledger must be on. */
int tracer_start(PyObject *listener);
PyObject *tracer_read(void);
void tracer_merge_evicted(void); /* only for evict_dead_names() */
void tracer_stop(void);

#endif
