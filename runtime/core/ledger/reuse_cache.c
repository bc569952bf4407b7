#include "ledger/reuse_cache.h"
#include "attribution/activity.h"

enum {
    STACK_ITEMS = REUSE_STACK_BYTES / sizeof(FreedBlock),
    /* A "fall" is a drop in live bytes. The cache closes after a fall of two pymalloc arenas, since arenas
     * could then be returned. While closed, it checks the heap every FREES_BETWEEN_CHECKS frees. It stays
     * closed if the heap fell by at least half of what that many of the smallest blocks add up to. */
    FALL_THAT_CLOSES = 2 << 20,
    FREES_BETWEEN_CHECKS = 4096,
    FALL_THAT_KEEPS_CLOSED = FREES_BETWEEN_CHECKS * SMALLEST_BLOCK / 2,
};

ReuseCache reuse_cache;
static FreedBlock stacks[SIZE_CLASSES][STACK_ITEMS] __attribute__((aligned(REUSE_STACK_BYTES)));

/* A debugging allocator must see every free, so only plain pymalloc allows reuse. The exception is a build
 * with AddressSanitizer, which also reuses plain malloc's blocks: it poisons the cached blocks, so misuse is
 * still caught. */
static bool
allocator_allows_reuse(void)
{
    return allocator_is("pymalloc") || (HAS_ADDRESS_SANITIZER && allocator_is("malloc"));
}

static void
set_closed(bool is_closed)
{
    reuse_cache.is_closed = is_closed;
    reuse_cache.heap_mark = heap_size();
    reuse_cache.frees_until_check = FREES_BETWEEN_CHECKS;
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        /* To close a stack, point its top at the last item and store no block there. The stack then reads as
         * both empty and full. */
        reuse_cache.tops[i] = &stacks[i][is_closed ? STACK_ITEMS - 1 : 0];
        reuse_cache.tops[i]->block = NULL;
    }
}

void
reuse_begin(void)
{
    reuse_cache.enabled = allocator_allows_reuse() && !fast_path.disabled;
    set_closed(!reuse_cache.enabled);
}

static void
release_large(const PyMemAllocatorEx *underlying)
{
    void *block = reuse_take_large(reuse_cache.large_size).block;
    if (block) {
        record_release((Record *)map_pop(&records, (uint64_t)block));
        underlying->free(underlying->ctx, block);
    }
}

void
reuse_release_all(const PyMemAllocatorEx *underlying)
{
    for (size_t size = SMALLEST_BLOCK; size <= SIZE_CLASSES * SMALLEST_BLOCK; size += SMALLEST_BLOCK) {
        for (FreedBlock freed; (freed = reuse_take(size)).block;) {
            *freed.slot = 0;
            underlying->free(underlying->ctx, freed.block);
        }
    }
    release_large(underlying);
}

void
reuse_follow_heap(const PyMemAllocatorEx *underlying)
{
    int64_t fall = reuse_cache.heap_mark - heap_size();
    if (reuse_cache.is_closed) {
        if (!--reuse_cache.frees_until_check) {
            set_closed(!reuse_cache.enabled || fall >= FALL_THAT_KEEPS_CLOSED);
        }
    }
    else if (fall >= FALL_THAT_CLOSES) {
        reuse_release_all(underlying);
        set_closed(true);
    }
    else if (fall < 0) {
        reuse_cache.heap_mark -= fall;
    }
}

void
reuse_pass_on(const PyMemAllocatorEx *underlying, FreedBlock freed)
{
    *freed.slot = 0;
    reuse_follow_heap(underlying);
    underlying->free(underlying->ctx, freed.block);
}

void
reuse_keep_large(const PyMemAllocatorEx *underlying, FreedBlock freed, size_t size)
{
    release_large(underlying);
    POISON(freed.block, size);
    reuse_cache.large = freed;
    reuse_cache.large_size = size;
    reuse_follow_heap(underlying);
    if (reuse_cache.is_closed) {
        release_large(underlying);
    }
}
