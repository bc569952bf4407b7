/* Makes every loop ask again whether the JIT is enabled, on the releases where a warm one does not. */
#ifndef APROF_CPYTHON_JIT_LOOPS_H
#define APROF_CPYTHON_JIT_LOOPS_H

#include "cpython/compat.h"

/* Call it after pausing the JIT and discarding its traces, and after resuming it. */
void jit_loops_reset(void);

#endif
