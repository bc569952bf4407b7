/* How much of the resident memory is that of the allocators whose blocks are counted, and of the core.
 *
 * Adding up live blocks would not do. A large block may be untouched, and an allocator keeps freed memory,
 * perhaps for good. So this notes where the allocators' memory lies, and asks the kernel which of those pages
 * are resident. Whatever else is resident is something else's. Call all of these with the native lock. */
#ifndef APROF_NATIVE_FOOTPRINT_H
#define APROF_NATIVE_FOOTPRINT_H

#include "cpython/compat.h"

typedef enum { PYTHON_BLOCK, MALLOC_BLOCK, PYTHON_ARENA } Owner;

typedef struct {
    int64_t held; /* resident, and not before the start */
    int64_t untouched[PYTHON_ARENA + 1], untouched_in_heaps;
    /* A page of an index that was only read takes no memory, and mincore() cannot tell. Nor can its contents,
     * if it was written and cleared between two measurings. So there are two bounds. */
    int64_t own_at_least, own_at_most;
    int64_t examined; /* bytes of address space, which is what finding out costs */
} Footprint;

typedef struct {
    int64_t now, highest; /* the address space that has been noted. The reader resets `highest` */
} Extent;

EXTERN Extent extent;

/* glibc gives a large block a mapping of its own, with a header of 16 bytes, and unmaps it when it is freed.
 */
HOT bool
may_be_mapping(uintptr_t address)
{
    return address % 4096 == 16;
}

/* Whether footprint_note_block() would change nothing. This one needs no lock. */
bool footprint_covers(uintptr_t address, size_t size);

bool footprint_has_region(uintptr_t address); /* whether its megabyte of heap has been noted */
void footprint_note_block(uintptr_t address, size_t size, Owner owner);
void footprint_note_free(uintptr_t address);

void footprint_abandon(void); /* forgets where memory lies, without reading what may be half changed */
void footprint_begin(void);   /* these two need the GIL too */
void footprint_end(void);

/* These two need the GIL held or blocked. */
Footprint footprint_measure(void);
void footprint_trim_indexes(void); /* gives back the pages of the block indexes that have no entry left */

#endif
