/* Allocates the core's own memory. It comes from libc and never from Python, so the allocator hooks can
 * ask for it without calling themselves. */
#ifndef APROF_BASE_MEMORY_H
#define APROF_BASE_MEMORY_H

#include "base/checks.h"
#include <stdlib.h>
#include <string.h>

/* Set when memory or row ids run short. Every container still has room for the event being handled;
 * after that event the profiler stops counting, and the profile says that it is incomplete. */
EXTERN bool memory_exhausted;

/* Sets a few megabytes aside, to be given back when libc first refuses, and clears memory_exhausted. */
void memory_hold_reserve(void);

/* Like calloc and realloc, but they never return NULL: they fall back on the reserve, and abort the
 * process if even that is not enough. */
void *alloc_zeroed(size_t size);
void *alloc_resized(void *memory, size_t size);

#endif
