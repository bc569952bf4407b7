/* Follows how much of each large block takes memory. A block takes none until its pages are written, so a
 * fresh numpy.zeros() or a buffer with room to spare can be far larger than what it costs. */
#ifndef APROF_LEDGER_TOUCHED_H
#define APROF_LEDGER_TOUCHED_H

#include "base/map.h"
#include "platform/page_states.h"

/* A smaller block is taken to be all in memory. Few of its pages are its alone. */
enum { SMALLEST_FOLLOWED = 64 << 10 };

typedef struct {
    int64_t size, touched;
    /* What was touched at the last fork. Those pages may be shared now, and then look like unwritten ones. */
    int64_t touched_at_fork;
    uint32_t owner; /* for the table's user */
    bool is_measured;
} Touched;

/* A table is a Map from a block's address to its Touched. The contents of a resized block can be older than
 * the last fork. */
void touched_add(Map *table, uintptr_t address, size_t size, uint32_t owner, bool is_resized);
void touched_remove(Map *table, uintptr_t address);
void touched_note_fork(Map *table);

/* Asks the kernel, unless the block is all in memory already. It is assumed to stay so. */
void touched_measure(Touched *block, uintptr_t address, PageReader *reader);

/* Measures the blocks that are new or have at least `least` untouched bytes, and drops those that are all in
 * memory. Then calls `each` with every block that is left. */
void touched_update(Map *table, int64_t least, PageReader *reader,
                    void (*each)(uintptr_t address, const Touched *block));

#endif
