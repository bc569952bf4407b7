/* Says what the pages under a block cost: whether other processes share them, whether they were ever written,
 * and how much free memory the block keeps Python from giving back. */
#ifndef APROF_HEAP_BLOCK_PAGES_H
#define APROF_HEAP_BLOCK_PAGES_H

#include "cpython/compat_heap.h"
#include "heap/scratch.h"

void block_pages_begin(const WalkRequest *request);

/* Adds the figures of a block, which has `entry->bytes` bytes, to the entry and to the result. */
void block_pages_describe(const void *block, ResultEntry *entry);

int64_t untouched_in(uintptr_t start, size_t size); /* the bytes on pages that were never written */
int64_t bytes_used_in_arena(const PoolHeader *pool);

#endif
