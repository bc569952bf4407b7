/* Says what the pages under a block cost: whether other processes share them, whether they were ever written,
 * and how much free memory the block keeps Python from giving back. */
#ifndef APROF_HEAP_BLOCK_PAGES_H
#define APROF_HEAP_BLOCK_PAGES_H

#include "heap/scratch.h"

void block_pages_begin(const WalkRequest *request);

/* Adds the figures of a block, which has `entry->bytes` bytes, to the entry and to the result. */
void block_pages_describe(const void *block, ResultEntry *entry);

#endif
