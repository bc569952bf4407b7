#include "ledger/reuse_cache.h"
#include "attribution/activity.h"

enum { STACK_ITEMS = REUSE_STACK_BYTES / sizeof(FreedBlock) };

ReuseCache reuse_cache;
static FreedBlock stacks[SIZE_CLASSES][STACK_ITEMS] __attribute__((aligned(REUSE_STACK_BYTES)));

/* A debugging allocator must see every free, so only plain pymalloc allows reuse. AddressSanitizer can be
 * told which blocks are waiting, so a build with it also reuses plain malloc's, which it watches. */
static bool
allocator_allows_reuse(void)
{
    return allocator_is("pymalloc") || (HAS_ADDRESS_SANITIZER && allocator_is("malloc"));
}

void
reuse_begin(void)
{
    bool keep = allocator_allows_reuse() && !fast_path.disabled;
    reuse_cache.enabled = keep;
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        /* A top that is the last item, and has no block, is both empty and full. */
        reuse_cache.tops[i] = &stacks[i][keep ? 0 : STACK_ITEMS - 1];
        reuse_cache.tops[i]->block = NULL;
    }
}

void
reuse_keep_large(const PyMemAllocatorEx *underlying, FreedBlock freed, size_t size)
{
    FreedBlock old = reuse_cache.large;
    if (old.block) {
        UNPOISON(old.block, reuse_cache.large_size);
    }
    POISON(freed.block, size);
    reuse_cache.large = freed;
    reuse_cache.large_size = size;
    if (old.block) {
        *old.slot = 0;
        record_release((Record *)map_pop(&records, (uint64_t)old.block));
        underlying->free(underlying->ctx, old.block);
    }
}

void
reuse_release_all(const PyMemAllocatorEx *underlying)
{
    for (size_t size = SMALLEST_BLOCK; size <= SIZE_CLASSES * SMALLEST_BLOCK; size += SMALLEST_BLOCK) {
        for (FreedBlock freed; (freed = reuse_take(size)).block;) {
            underlying->free(underlying->ctx, freed.block);
        }
    }
    reuse_keep_large(underlying, (FreedBlock){0}, 0);
}
