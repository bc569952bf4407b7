/* The functions that stand in for Python's object and memory allocators. */
#ifndef APROF_ALLOCATORS_H
#define APROF_ALLOCATORS_H

#include "tables.h"

/* What the hooks call through to. */
extern PyMemAllocatorEx object_allocator, memory_allocator;
extern const PyMemAllocatorEx object_hooks, memory_hooks;

/* Freed small blocks are kept for the next request, which wins back what closed free lists cost.
 * That is only for when plain pymalloc is underneath: a debugging allocator must see every free. */
void spares_begin(bool keep);
void spares_release(void);

#endif
