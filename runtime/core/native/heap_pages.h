/* Measures the resident memory that belongs to the allocators whose blocks are counted, and to the core.
 *
 * Adding up live blocks would give the wrong answer, because a large block may be untouched, and an allocator
 * can keep freed memory indefinitely. So this file records where the allocators' memory lies, and asks the
 * kernel which of those pages are resident. All other resident memory is unexplained. Call these functions
 * with the native lock. */
#ifndef APROF_NATIVE_HEAP_PAGES_H
#define APROF_NATIVE_HEAP_PAGES_H

#include "cpython/compat.h"
#include "platform/malloc_heaps.h"

typedef struct {
    int64_t held; /* the allocators' resident bytes, less those from before the start and `own_objects` */
    int64_t own_objects; /* the arenas and large blocks that the profiler's Python code took */
    int64_t untouched_in_mappings, untouched_in_heaps;
    /* The core's own tables have two bounds. A page of an index that was only read takes no memory, but the
     * kernel reports it as resident. Its contents do not tell either, since it may have been written and
     * cleared between two measurements. */
    int64_t tables_at_least, tables_at_most;
    int64_t in_pools; /* pools_used_bytes() at the time */
    int64_t examined; /* bytes of address space examined, which measures the cost */
} HeapPages;

typedef struct {
    int64_t now, highest; /* bytes of address space being tracked; the reader resets `highest` */
} Extent;

EXTERN Extent extent;

/* Whether the block lies in a region that is tracked already, so that heap_pages_note_block() can be skipped.
 * This function needs no lock. */
bool heap_pages_covers(uintptr_t address, size_t size);

bool heap_pages_has_region(uintptr_t address); /* whether the address's megabyte is being tracked */
void heap_pages_note_block(uintptr_t address, size_t size, bool is_own, bool is_resized);
void heap_pages_note_free(uintptr_t address);

void heap_pages_note_fork(void);

/* Forgets all memory without reading the tables, which a fork may have left half changed. */
void heap_pages_abandon(void);

/* These two need the GIL too. `after_new_arena` is called with the native lock. */
void heap_pages_begin(void (*after_new_arena)(void));
void heap_pages_end(void);

/* All that the core has mapped for its tables, which is what a coarse kernel counts of them. */
int64_t heap_pages_mapped_tables(void);

/* These two need the GIL held or blocked. */
HeapPages heap_pages_measure(void);
void heap_pages_trim_indexes(void); /* gives back the pages of the block indexes that have no entry left */

#endif
