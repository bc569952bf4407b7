/* Reads pymalloc's pools, to tell its blocks from any other memory, and those in use from the free ones. */
#ifndef APROF_HEAP_POOLS_H
#define APROF_HEAP_POOLS_H

#include "cpython/compat_heap.h"

enum { MAX_ARENAS = 1 << 22 };

const PoolHeader *pool_around(uintptr_t word); /* NULL if the word does not point into a pool */

/* Returns the size of the block that is in use at this address, or 0. With `is_start`, it must begin there.
 */
size_t size_in_pool(uintptr_t word, bool is_start);

#endif
