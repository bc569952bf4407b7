/* What happens when the core's own memory runs out. base/pool.h allocates it. */
#ifndef APROF_BASE_OUT_OF_MEMORY_H
#define APROF_BASE_OUT_OF_MEMORY_H

#include "base/checks.h"
#include "base/pool.h"
#include <stdlib.h>
#include <string.h>

/* Set when memory or row ids run out. The current event finishes with stand-in values. After that event the
 * profiler stops counting, and the profile says that it is incomplete. */
EXTERN bool memory_exhausted;

/* Sets a few megabytes of address space aside, and clears memory_exhausted. The reserve is released when the
 * kernel first refuses a request, so that the current event can finish. */
void memory_hold_reserve(void);
void memory_ran_out(void); /* sets memory_exhausted, and gives the reserve back */

/* Like pool_alloc() and pool_resize(), for memory that counting cannot continue without. If a request is
 * refused, these call memory_ran_out() and try once more. They return NULL if the second try fails too, so
 * every caller must still handle NULL. */
void *alloc_zeroed(Pool **pool, size_t size);
void *alloc_resized(Pool **pool, void *memory, size_t size);

#endif
