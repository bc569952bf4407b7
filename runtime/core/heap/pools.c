#include "heap/pools.h"
#include "heap/address_set.h"
#include "heap/memory_scan.h"
#include "base/sanitizer.h"
#include "platform/pages.h"

static AddressSet examined_pools, real_pools;

/* A set takes multiples of 8, and has a bit for each. */
static const void *
key_of_pool(uintptr_t address)
{
    return (const void *)(address / PYMALLOC_POOL_SIZE * 8);
}

/* Reading a page that was never written would make it look used. */
static bool
is_readable_anonymous(uintptr_t address)
{
    const Mapping *mapping = mapping_at(address);
    unsigned char residency;
    return mapping && mapping->sort != OTHER_MAPPING &&
           pages_read_residency((void *)address, 1, &residency) && residency & 1;
}

__attribute__((no_sanitize("address"))) const PoolHeader *
pool_around(uintptr_t word)
{
    uintptr_t start = word & -(uintptr_t)PYMALLOC_POOL_SIZE;
    const PoolHeader *pool = (const PoolHeader *)start;
    if (!set_has(&examined_pools, key_of_pool(start)) && mapping_at(start) &&
        set_add(&examined_pools, key_of_pool(start)) && is_readable_anonymous(start)) {
        PoolHeader copy = {pool->used_blocks, .arena_index = pool->arena_index,
                           .size_class = pool->size_class, .last_offset = pool->last_offset};
        if (pool_header_is_valid(&copy) && copy.arena_index < MAX_ARENAS) {
            set_add(&real_pools, key_of_pool(start));
        }
    }
    return set_has(&real_pools, key_of_pool(start)) ? pool : NULL;
}

size_t
size_in_pool(uintptr_t word, bool is_start)
{
    const PoolHeader *pool = pool_around(word);
    if (!pool || !pool->used_blocks) {
        return 0;
    }
    size_t size = pool_block_size(pool), offset = word - (uintptr_t)pool, steps = PYMALLOC_POOL_SIZE / size;
    if (offset < sizeof *pool || offset >= pool->next_offset ||
        (is_start && (offset - sizeof *pool) % size)) {
        return 0;
    }
    uintptr_t free = (uintptr_t)pool->free_block;
    while (free - (uintptr_t)pool < PYMALLOC_POOL_SIZE && word - free >= size && steps--) {
        free = word_at(free);
    }
    return word - free < size ? 0 : size;
}
