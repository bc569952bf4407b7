/* Freed blocks, kept for the next request of their size. This wins back what closed free lists cost.
 * A spare keeps its place in the index, so reusing it needs no search. */
#ifndef APROF_SPARES_H
#define APROF_SPARES_H

#include "blocks.h"

typedef struct {
    void *block;
    Entry *slot; /* reserved */
} Spare;

/* A stack is aligned to its size, and its lowest item has no block. So its top alone tells whether
 * it is empty or full. */
enum { SIZE_CLASSES = 32, SPARE_STACK_BYTES = 2048, MAX_LARGE_SPARE = 16 << 10 };

typedef struct {
    bool kept;
    Spare *tops[SIZE_CLASSES];
    /* One is enough for scratch space, such as the stack of each regular expression match.
     * It keeps its record too. */
    Spare large;
    size_t large_size;
} Spares;

extern Spares spares;

/* Only plain pymalloc allows `keep`: a debugging allocator must see every free. */
void spares_begin(bool keep);
void spares_release(const PyMemAllocatorEx *under);
void spares_keep_large(const PyMemAllocatorEx *under, Spare spare, size_t size);

/* Sizes from 1 up, rounded as pymalloc rounds them. */
HOT Spare **
top_for(size_t size)
{
    return &spares.tops[(size - 1) / SMALLEST_BLOCK];
}

/* Its block is NULL if there is none. */
HOT Spare
spare_take(size_t size)
{
    Spare *top = *top_for(size), spare = *top;
    if (LIKELY(spare.block)) {
        *top_for(size) = top - 1;
    }
    return spare;
}

HOT Spare
spare_take_large(size_t size)
{
    Spare spare = size == spares.large_size ? spares.large : (Spare){0};
    if (spare.block) {
        spares.large.block = NULL;
    }
    return spare;
}

HOT bool
spare_keep(Spare spare, size_t size)
{
    Spare *top = *top_for(size) + 1;
    if (UNLIKELY((uintptr_t)top % SPARE_STACK_BYTES == 0)) {
        return false;
    }
    *top = spare;
    *top_for(size) = top;
    return true;
}

/* A spare must fill its size class, and a large block that shrinks stays with libc at the exact
 * size asked for. Some allocators align tiny blocks to 8 bytes, which the index cannot tell apart. */
HOT size_t
padded(size_t size)
{
    return spares.kept && is_small(size) ? _Py_SIZE_ROUND_UP(size, SMALLEST_BLOCK)
                                         : Py_MAX(size, SMALLEST_BLOCK);
}

#endif
