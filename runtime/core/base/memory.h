/* Allocates the core's own memory. It comes from libc and never from Python, so the allocator hooks can
 * ask for it without calling themselves. */
#ifndef APROF_BASE_MEMORY_H
#define APROF_BASE_MEMORY_H

#include "base/checks.h"
#include <stdlib.h>
#include <string.h>

/* For a call into libc that may reach the hooks for malloc, which must not enter the core while it is
 * changing a table. qsort() allocates, and so do the hooks that memray puts on malloc, free and mmap. */
#define OWN_CALL(call)                                                          \
    ({                                                                          \
        __attribute__((cleanup(end_own_call), unused)) int outer = own_calls++; \
        call;                                                                   \
    })

EXTERN _Thread_local volatile int
    own_calls; /* volatile, since compilers assume that malloc reads no variable */

static inline void
end_own_call(const int *outer)
{
    own_calls = *outer;
}

/* libc's functions, with a count of what the core holds. Any thread may call them. */
void *own_malloc(size_t size);
void *own_calloc(size_t count, size_t size);
void *own_realloc(void *memory, size_t size);
void own_free(void *memory);
int64_t own_bytes(void);

/* From frees_postpone() to frees_catch_up(), what this thread passes to own_free() is only listed. Freeing a
 * large ledger takes longer than reading it, and needs no GIL. */
void frees_postpone(void);
size_t frees_postponed(void);
void frees_catch_up(void);

/* Set when memory or row ids run short. The event being handled ends with what there is; after it the
 * profiler stops counting, and the profile says that it is incomplete. */
EXTERN bool memory_exhausted;

/* Sets a few megabytes aside, to be given back when libc first refuses, and clears memory_exhausted. */
void memory_hold_reserve(void);
void memory_ran_out(void); /* sets memory_exhausted, and gives the reserve back */

/* Like calloc and realloc. When libc refuses they set memory_exhausted, give back the reserve and try once
 * more. They return NULL if that fails too, and every caller must have a way to do without. */
void *alloc_zeroed(size_t size);
void *alloc_resized(void *memory, size_t size);

#endif
