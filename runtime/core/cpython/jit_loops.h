/* Unspecializes the backward jump of every loop, so that the loop checks again whether the JIT is enabled.
 * This is needed only on the releases that warm_loops_ignore_jit_pause() names. */
#ifndef APROF_CPYTHON_JIT_LOOPS_H
#define APROF_CPYTHON_JIT_LOOPS_H

#include "cpython/compat.h"

/* Call it after pausing the JIT and discarding its traces, and after resuming it. */
void jit_loops_reset(void);

#endif
