/* In a Python that is not position-independent, such as Debian's, malloc's heap lies below 4 GB. Ordinary
 * numbers then look like pointers: a size, some flags, or a 32-bit float that has a zero after it. */
#ifndef APROF_HEAP_LOW_ADDRESSES_H
#define APROF_HEAP_LOW_ADDRESSES_H

#include "heap/blocks.h"

/* Takes a word of the block `from` that falls inside `target`. */
bool is_likely_a_number(uintptr_t word, Block *from, const Block *target);

bool is_likely_a_pointer(size_t length);

#endif
