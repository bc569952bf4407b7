/* The functions that stand in for Python's object and memory allocators. */
#ifndef APROF_SOURCES_ALLOCATORS_H
#define APROF_SOURCES_ALLOCATORS_H

#include "cpython/compat.h"

/* What the hooks call through to. */
EXTERN PyMemAllocatorEx object_allocator, memory_allocator;
EXTERN const PyMemAllocatorEx object_hooks, memory_hooks;

#endif
