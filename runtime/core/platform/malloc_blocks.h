/* Finds the blocks that malloc has given out, from the headers that it keeps before them. That needs no hook,
 * so it finds those from before counting began. Only glibc's malloc is understood. Call these in a copy of
 * the process, where nothing changes meanwhile. */
#ifndef APROF_PLATFORM_MALLOC_BLOCKS_H
#define APROF_PLATFORM_MALLOC_BLOCKS_H

#include "platform/mappings.h"

/* A size is within 16 bytes of what was asked for, or within a page for a block that is mapped alone. */
typedef void (*EachMallocBlock)(uintptr_t start, size_t size);

/* Visits the blocks of the mapping's heaps, and then each heap's extent. */
void each_block_in_heaps(Mapping mapping, EachMallocBlock each,
                         void (*each_heap)(uintptr_t start, uintptr_t end));

size_t room_taken_by(uintptr_t block); /* with its header and rounding, for a block in one of those heaps */

/* If a block's own mapping begins at this page, visits the block and returns the mapping's size. Otherwise
 * returns 0. */
size_t visit_mapped_block(uintptr_t page, uintptr_t limit, EachMallocBlock each);

#endif
