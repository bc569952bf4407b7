/* Freed blocks, kept for the next request of their size. This wins back what closed free lists cost.
 * A freed keeps its place in the index, so reusing it needs no search. */
#ifndef APROF_LEDGER_REUSE_CACHE_H
#define APROF_LEDGER_REUSE_CACHE_H

#include "ledger/block_index.h"

typedef struct {
    void *block;
    Entry *slot; /* reserved */
} FreedBlock;

/* A stack is aligned to its size, and its lowest item has no block. So its top alone tells whether
 * it is empty or full. */
enum { SIZE_CLASSES = 32, REUSE_STACK_BYTES = 2048, MAX_LARGE_REUSE = 16 << 10 };

typedef struct {
    bool enabled;
    FreedBlock *tops[SIZE_CLASSES];
    /* One is enough for scratch space, such as the stack of each regular expression match.
     * It keeps its record too. */
    FreedBlock large;
    size_t large_size;
} ReuseCache;

EXTERN ReuseCache reuse_cache;

/* Only plain pymalloc allows `keep`: a debugging allocator must see every free. */
void reuse_begin(bool keep);
void reuse_release_all(const PyMemAllocatorEx *underlying);
void reuse_keep_large(const PyMemAllocatorEx *underlying, FreedBlock freed, size_t size);

/* Sizes from 1 up, rounded as pymalloc rounds them. */
HOT FreedBlock **
top_for(size_t size)
{
    return &reuse_cache.tops[(size - 1) / SMALLEST_BLOCK];
}

/* Its block is NULL if there is none. */
HOT FreedBlock
reuse_take(size_t size)
{
    FreedBlock *top = *top_for(size), freed = *top;
    if (LIKELY(freed.block)) {
        *top_for(size) = top - 1;
    }
    return freed;
}

HOT FreedBlock
reuse_take_large(size_t size)
{
    FreedBlock freed = size == reuse_cache.large_size ? reuse_cache.large : (FreedBlock){0};
    if (freed.block) {
        reuse_cache.large.block = NULL;
    }
    return freed;
}

HOT bool
reuse_keep(FreedBlock freed, size_t size)
{
    FreedBlock *top = *top_for(size) + 1;
    if (UNLIKELY((uintptr_t)top % REUSE_STACK_BYTES == 0)) {
        return false;
    }
    *top = freed;
    *top_for(size) = top;
    return true;
}

/* A freed must fill its size class, and a large block that shrinks stays with libc at the exact
 * size asked for. Some allocators align tiny blocks to 8 bytes, which the index cannot tell apart. */
HOT size_t
padded(size_t size)
{
    return reuse_cache.enabled && is_small(size) ? _Py_SIZE_ROUND_UP(size, SMALLEST_BLOCK)
                                                 : Py_MAX(size, SMALLEST_BLOCK);
}

#endif
