/* Stops anything that is still measuring when Python shuts down. The Python side does that in an exit
 * handler, but a later handler can start the profiler again, and a program can clear the handlers. */
#ifndef APROF_SHUTDOWN_H
#define APROF_SHUTDOWN_H

#include "cpython/compat.h"

int shutdown_watch(void);

#endif
