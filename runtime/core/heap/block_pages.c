#include "heap/block_pages.h"
#include "cpython/compat_heap.h"
#include "cpython/interpreter.h"
#include "heap/address_set.h"
#include "heap/memory_scan.h"
#include "ledger/touched.h"
#include "base/sanitizer.h"
#include "platform/pages.h"

/* ---- Sharing ---- */

static size_t page;
static bool is_sharing;
static AddressSet shared_pages, swept_pages; /* the latter have an object that a full collection writes to */

/* A set takes multiples of 8, and has a bit for each. */
static const void *
key_of_page(uintptr_t address)
{
    return (const void *)((address >> __builtin_ctzl(page)) * 8);
}

static void
note_swept(PyObject *object)
{
    set_add(&swept_pages, key_of_page((uintptr_t)((PyGC_Head *)object - 1)));
}

void
block_pages_begin(const WalkRequest *request)
{
    page = page_size();
    is_sharing = request->is_sharing;
    for (const PageRun *run = request->shared_runs; run < request->shared_runs + request->run_count; run++) {
        for (uintptr_t at = run->start; at < run->end; at += page, progress++) {
            set_add(&shared_pages, key_of_page(at));
        }
    }
    if (is_sharing) {
        each_unfrozen_object(interpreter.main, note_swept);
    }
}

static void
describe_sharing(uintptr_t start, uintptr_t end, ResultEntry *entry)
{
    for (uintptr_t at = start, next; at < end; at = next) {
        next = Py_MIN((at | (page - 1)) + 1, end);
        if (set_has(&shared_pages, key_of_page(at))) {
            entry->shared += next - at;
        }
        else if (set_has(&swept_pages, key_of_page(at))) {
            entry->swept += next - at;
        }
    }
}

/* ---- pymalloc's arenas ---- */

/* An arena is sparse if its blocks take less than one part in this many of it. Its free memory is then put
 * down to those blocks, since pymalloc gives an arena back only when all of it is free. */
enum { SPARSE_PARTS = 4, MAX_ARENAS = 1 << 22 };

typedef struct {
    bool is_measured;
    int64_t used, free;
} Arena;

static Arena *arenas;
static AddressSet examined_pools, real_pools;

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

/* Any small block is tried, so the address may not be of a pool, or not even be mapped. */
static __attribute__((no_sanitize("address"))) const PoolHeader *
pool_at(uintptr_t address)
{
    const PoolHeader *pool = (const PoolHeader *)address;
    if (set_add(&examined_pools, key_of_pool(address)) && is_readable_anonymous(address)) {
        PoolHeader copy = {pool->used_blocks, .arena_index = pool->arena_index,
                           .size_class = pool->size_class, .last_offset = pool->last_offset};
        if (pool_header_is_valid(&copy) && copy.arena_index < MAX_ARENAS) {
            set_add(&real_pools, key_of_pool(address));
        }
    }
    return set_has(&real_pools, key_of_pool(address)) ? pool : NULL;
}

PoolUse
pool_use_at(uintptr_t address)
{
    uintptr_t start = address & -(uintptr_t)PYMALLOC_POOL_SIZE;
    const PoolHeader *pool = pool_at(start);
    if (!pool) {
        return OUTSIDE_POOLS;
    }
    size_t size = pool_block_size(pool), steps = PYMALLOC_POOL_SIZE / size;
    uintptr_t free = (uintptr_t)pool->free_block;
    while (free - start < PYMALLOC_POOL_SIZE && address - free >= size && steps--) {
        free = word_at(free);
    }
    bool is_free = !pool->used_blocks || address - start >= pool->next_offset || address - free < size;
    return is_free ? FREE_IN_POOL : USED_IN_POOL;
}

/* An arena hands out its pools in order, and a pool keeps its header once it is free. So the pools that were
 * ever used are the neighbours that name the same arena. */
static const Arena *
arena_of(const PoolHeader *known)
{
    Arena *arena = &(arenas ?: NEW_ARRAY(arenas, MAX_ARENAS))[known->arena_index];
    for (int step = -PYMALLOC_POOL_SIZE; !arena->is_measured; step = -step) {
        const PoolHeader *pool;
        uintptr_t at = (uintptr_t)known + Py_MAX(step, 0);
        for (; (pool = pool_at(at)) && pool->arena_index == known->arena_index; at += step) {
            arena->used += pool->used_blocks * pool_block_size(pool);
            arena->free += PYMALLOC_POOL_SIZE - pool->used_blocks * pool_block_size(pool);
        }
        arena->is_measured = step > 0;
    }
    return arena;
}

static int64_t
pinned_by(uintptr_t block, size_t size)
{
    const PoolHeader *pool =
        size <= PYMALLOC_LARGEST ? pool_at(block & -(uintptr_t)PYMALLOC_POOL_SIZE) : NULL;
    const Arena *arena = pool ? arena_of(pool) : NULL;
    bool is_sparse = arena && arena->used && SPARSE_PARTS * arena->used < arena->used + arena->free;
    return is_sparse ? arena->free * pool_block_size(pool) / arena->used : 0;
}

static int64_t
untouched_in(uintptr_t start, size_t size)
{
    PageReader reader = {0};
    int64_t present = page_reader_count(&reader, start, size).present;
    page_reader_close(&reader);
    return size - present;
}

void
block_pages_describe(const void *block, ResultEntry *entry)
{
    uintptr_t start = (uintptr_t)block;
    entry->shared = entry->swept = 0;
    entry->pinned = pinned_by(start, entry->bytes);
    entry->untouched = entry->bytes < SMALLEST_FOLLOWED ? 0 : untouched_in(start, entry->bytes);
    if (is_sharing) {
        describe_sharing(start, start + entry->bytes, entry);
    }
}
