#include "heap/block_pages.h"
#include "cpython/compat_heap.h"
#include "cpython/interpreter.h"
#include "heap/address_set.h"
#include "heap/pools.h"
#include "ledger/touched.h"
#include "platform/pages.h"

/* ---- Sharing ---- */

static size_t page;
static bool is_sharing;
static AddressSet shared_pages, swept_pages; /* the latter have an object that a full collection writes to */

/* A full collection leaves none of those pages shared. Without one, Python's own start leaves hundreds. */
enum { FEW_PAGES = 16 };
static size_t still_shared;

/* A set takes multiples of 8, and has a bit for each. */
static const void *
key_of_page(uintptr_t address)
{
    return (const void *)((address >> __builtin_ctzl(page)) * 8);
}

static void
note_swept(PyObject *object)
{
    const void *key = key_of_page((uintptr_t)((PyGC_Head *)object - 1));
    still_shared += !set_has(&swept_pages, key) && set_has(&shared_pages, key);
    set_add(&swept_pages, key);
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
        else if (still_shared < FEW_PAGES && set_has(&swept_pages, key_of_page(at))) {
            entry->swept += next - at;
        }
    }
}

/* ---- pymalloc's arenas ---- */

/* An arena is sparse if its blocks take less than one part in this many of it. Its free memory is then put
 * down to those blocks, since pymalloc gives an arena back only when all of it is free. */
enum { SPARSE_PARTS = 4 };

typedef struct {
    bool is_measured;
    int64_t used, free;
} Arena;

static Arena *arenas;

/* An arena hands out its pools in order, and a pool keeps its header once it is free. So the pools that were
 * ever used are the neighbours that name the same arena. */
static const Arena *
arena_of(const PoolHeader *known)
{
    Arena *arena = &(arenas ?: NEW_ARRAY(arenas, MAX_ARENAS))[known->arena_index];
    for (int step = -PYMALLOC_POOL_SIZE; !arena->is_measured; step = -step) {
        const PoolHeader *pool;
        uintptr_t at = (uintptr_t)known + Py_MAX(step, 0);
        for (; (pool = pool_around(at)) && pool->arena_index == known->arena_index; at += step) {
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
    const PoolHeader *pool = size <= PYMALLOC_LARGEST ? pool_around(block) : NULL;
    const Arena *arena = pool ? arena_of(pool) : NULL;
    bool is_sparse = arena && arena->used && SPARSE_PARTS * arena->used < arena->used + arena->free;
    return is_sparse ? arena->free * pool_block_size(pool) / arena->used : 0;
}

int64_t
bytes_used_in_arena(const PoolHeader *pool)
{
    return arena_of(pool)->used;
}

int64_t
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
