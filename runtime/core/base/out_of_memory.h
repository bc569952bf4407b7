/* What happens when the core's own memory runs out. base/pool.h allocates it. */
#ifndef APROF_BASE_OUT_OF_MEMORY_H
#define APROF_BASE_OUT_OF_MEMORY_H

#include "base/checks.h"
#include "base/pool.h"
#include <stdlib.h>
#include <string.h>

/* Set when memory or row ids run short. The event being handled ends with what there is; after it the
 * profiler stops counting, and the profile says that it is incomplete. */
EXTERN bool memory_exhausted;

/* Sets a few megabytes aside, to be given back when the kernel first refuses, and clears memory_exhausted. */
void memory_hold_reserve(void);
void memory_ran_out(void); /* sets memory_exhausted, and gives the reserve back */

/* Like pool_alloc() and pool_resize(), for what counting cannot go on without. On a refusal they call
 * memory_ran_out() and try once more. They return NULL if that fails too, and every caller must have a way to
 * do without. */
void *alloc_zeroed(Pool **pool, size_t size);
void *alloc_resized(Pool **pool, void *memory, size_t size);

#endif
