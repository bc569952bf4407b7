/* The functions that stand in for Python's object and memory allocators. */
#ifndef APROF_ALLOCATORS_H
#define APROF_ALLOCATORS_H

#include "tables.h"

/* What the hooks call through to. */
extern PyMemAllocatorEx object_allocator, memory_allocator;
extern const PyMemAllocatorEx object_hooks, memory_hooks;

#endif
