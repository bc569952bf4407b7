/* Measures the footprint: the resident memory that belongs to the allocators whose blocks are counted, and to
 * the core.
 *
 * Adding up live blocks would give the wrong answer, because a large block may be untouched, and an allocator
 * can keep freed memory indefinitely. So this file records where the allocators' memory lies, and asks the
 * kernel which of those pages are resident. All other resident memory is unexplained. Call these functions
 * with the native lock. */
#ifndef APROF_NATIVE_FOOTPRINT_H
#define APROF_NATIVE_FOOTPRINT_H

#include "cpython/compat.h"

typedef enum { PYTHON_BLOCK, MALLOC_BLOCK, PYTHON_ARENA } Owner;

typedef struct {
    int64_t held; /* the allocators' resident bytes, less those from before the start */
    int64_t untouched[PYTHON_ARENA + 1], untouched_in_heaps;
    /* The core's own resident memory has two bounds. A page of an index that was only read takes no memory,
     * but the kernel reports it as resident. Its contents do not tell either, since it may have been written
     * and cleared between two measurements. */
    int64_t own_at_least, own_at_most;
    int64_t examined; /* bytes of address space examined, which measures the cost */
} Footprint;

typedef struct {
    int64_t now, highest; /* bytes of address space being tracked; the reader resets `highest` */
} Extent;

EXTERN Extent extent;

/* Whether a block may have a mapping to itself. glibc gives a large block its own mapping, with a 16-byte
 * header, and unmaps it when the block is freed. */
HOT bool
may_be_mapping(uintptr_t address)
{
    return address % 4096 == 16;
}

/* Whether the block lies in a region that is tracked already, so that footprint_note_block() can be skipped.
 * This function needs no lock. */
bool footprint_covers(uintptr_t address, size_t size);

bool footprint_has_region(uintptr_t address); /* whether the address's megabyte is being tracked */
void footprint_note_block(uintptr_t address, size_t size, Owner owner);
void footprint_note_free(uintptr_t address);

/* Forgets all memory without reading the tables, which a fork may have left half changed. */
void footprint_abandon(void);
void footprint_begin(void); /* this and footprint_end() need the GIL too */
void footprint_end(void);

/* These two need the GIL held or blocked. */
Footprint footprint_measure(void);
void footprint_trim_indexes(void); /* gives back the pages of the block indexes that have no entry left */

#endif
