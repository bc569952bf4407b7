/* The hooks that replace Python's object and memory allocators, and report each event to the ledger. */
#ifndef APROF_HOOKS_ALLOCATORS_H
#define APROF_HOOKS_ALLOCATORS_H

#include "cpython/compat.h"

/* The underlying allocators, which the hooks call. */
EXTERN PyMemAllocatorEx object_allocator, memory_allocator;
EXTERN const PyMemAllocatorEx object_hooks, memory_hooks;

void object_hook_free(void *block); /* what the hook for PyObject_Free() does */

/* Set once another tool has taken the hooks out of the chain, so that events have been missed. */
EXTERN bool hooks_were_displaced;

#endif
