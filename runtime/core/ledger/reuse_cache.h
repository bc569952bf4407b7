/* Keeps freed blocks for the next request of their size class. That wins back the time that is lost by
 * closing the interpreter's free lists. A cached block keeps a reserved slot in the block index, so reusing
 * it needs no search.
 *
 * A single cached block can keep a whole pymalloc arena from being returned to the system. So while the
 * program is freeing much of its heap, the cache is emptied and closed. */
#ifndef APROF_LEDGER_REUSE_CACHE_H
#define APROF_LEDGER_REUSE_CACHE_H

#include "ledger/block_index.h"
#include "base/sanitizer.h"

typedef struct {
    void *block;
    Entry *slot; /* reserved */
} FreedBlock;

/* Each size class has a stack of freed blocks. A stack is aligned to its own size, and its lowest item holds
 * no block, so the top pointer alone shows whether it is empty or full.
 *
 * The classes are pymalloc's, up to 512 bytes. With 127 blocks in each stack, the cache holds about 1 MB at
 * most, and the one large block adds little to that. */
enum { SIZE_CLASSES = 32, REUSE_STACK_BYTES = 2048, MAX_LARGE_REUSE = 16 << 10 };

typedef struct {
    bool enabled;
    FreedBlock *tops[SIZE_CLASSES];
    /* One large block is kept too, with its record. That is enough for scratch space, such as the stack
     * that each regular expression match allocates and frees. */
    FreedBlock large;
    size_t large_size;
    bool is_closed;
    int64_t heap_mark; /* while open, the heap's highest size; while closed, its size at the last check */
    uint32_t frees_until_check; /* while closed */
} ReuseCache;

EXTERN ReuseCache reuse_cache;

/* Call it before the hooks are installed, since it asks Python which allocator is in use. */
void reuse_begin(void);
void reuse_release_all(const PyMemAllocatorEx *underlying);
void reuse_keep_large(const PyMemAllocatorEx *underlying, FreedBlock freed, size_t size);
void reuse_pass_on(const PyMemAllocatorEx *underlying, FreedBlock freed); /* frees a block that did not fit */
/* Call it after any other free; it closes or reopens the cache. */
void reuse_follow_heap(const PyMemAllocatorEx *underlying);

/* The top of the stack for a size of at least 1, rounded up as pymalloc rounds it. */
HOT FreedBlock **
top_for(size_t size)
{
    ASSERT(size >= 1 && size <= SIZE_CLASSES * SMALLEST_BLOCK);
    return &reuse_cache.tops[(size - 1) / SMALLEST_BLOCK];
}

/* Takes a block from the cache. The result's `block` is NULL if there was none. */
HOT FreedBlock
reuse_take(size_t size)
{
    FreedBlock *top = *top_for(size), freed = *top;
    if (LIKELY(freed.block)) {
        *top_for(size) = top - 1;
        UNPOISON(freed.block, _Py_SIZE_ROUND_UP(size, SMALLEST_BLOCK));
    }
    return freed;
}

HOT FreedBlock
reuse_take_large(size_t size)
{
    FreedBlock freed = size == reuse_cache.large_size ? reuse_cache.large : (FreedBlock){0};
    if (freed.block) {
        reuse_cache.large.block = NULL;
        UNPOISON(freed.block, size);
    }
    return freed;
}

HOT bool
reuse_keep(FreedBlock freed, size_t size)
{
    ASSERT(is_reserved_for(freed.slot, freed.block));
    FreedBlock *top = *top_for(size) + 1;
    if (UNLIKELY((uintptr_t)top % REUSE_STACK_BYTES == 0)) {
        return false;
    }
    POISON(freed.block, _Py_SIZE_ROUND_UP(size, SMALLEST_BLOCK));
    *top = freed;
    *top_for(size) = top;
    return true;
}

/* The size to request from the underlying allocator.
 *
 * A small block may be reused for any request in its size class, so it must be as large as the class.
 * pymalloc does not guarantee that when a large block is shrunk, because such a block stays with libc at the
 * exact size. Also, some allocators align blocks under 16 bytes to only 8, and the index could not tell those
 * apart. */
HOT size_t
padded(size_t size)
{
    return reuse_cache.enabled && is_small(size) ? _Py_SIZE_ROUND_UP(size, SMALLEST_BLOCK)
                                                 : Py_MAX(size, SMALLEST_BLOCK);
}

#endif
