#include "native/heap_pages.h"
#include "native/block_table.h"
#include "native/lock.h"
#include "ledger/block_index.h"
#include "attribution/activity.h"
#include "platform/pages.h"
#include "platform/resident_size.h"

/* Heaps are tracked in regions of a megabyte. SMALLEST_MAPPING is glibc's default M_MMAP_THRESHOLD.
 * SMALLEST_PIECE limits how finely resident_in() splits a partly unmapped range, since each piece costs a
 * system call. */
enum { REGION = 1 << 20, SMALLEST_MAPPING = 128 << 10, SMALLEST_PAGE = 4096, SMALLEST_PIECE = 32 << 10 };

/* Who took a mapping. The program may fill an arena that the profiler took, and it then becomes the
 * program's. */
typedef enum { PROGRAM, OWN_BLOCK, OWN_ARENA } Owner;

Extent extent;
static Map mappings; /* from an address to its Touched */
/* The regions of malloc's heaps in which a block has been seen. The key is the region's last address. The
 * value is 1 plus the bytes that were already resident when it was first seen. */
static Map regions;
/* From an index's leaf to a bit for each page that has been seen to hold an entry. */
static Map written_pages;
static uint64_t regions_dropped = 1;
static THREAD_LOCAL struct {
    uintptr_t key;
    uint64_t regions_dropped;
} last_region;
static PyObjectArenaAllocator arena_allocator;
static bool is_on, is_in_arena_chain;
static void (*on_new_arena)(void);
static int64_t static_data;
static int64_t given_back; /* bytes that were resident before the start and have been unmapped since */

/* Returns the resident bytes in a range. The kernel refuses a range with any unmapped page, so such a range
 * is halved and tried again. Unless `mapped` is NULL, *mapped is set if any piece is mapped. */
static int64_t
resident_in(uintptr_t start, uintptr_t end, bool *mapped)
{
    static unsigned char pages[(16 << 20) / SMALLEST_PAGE];
    uintptr_t page = page_size(), size = ((end + page - 1) & -page) - (start &= -page);
    if (size <= sizeof pages * SMALLEST_PAGE && pages_read_residency((void *)start, size, pages)) {
        int64_t count = 0;
        for (size_t i = 0; i < size / page; i++) {
            count += pages[i] & 1;
        }
        if (mapped) {
            *mapped = true;
        }
        return count * page;
    }
    uintptr_t middle = (start + size / 2) & -page;
    bool can_split = size > Py_MAX(SMALLEST_PIECE, page);
    return can_split ? resident_in(start, middle, mapped) + resident_in(middle, end, mapped) : 0;
}

static void
extend(int64_t bytes)
{
    extent.now += bytes;
    extent.highest = Py_MAX(extent.highest, extent.now);
}

static void
add_mapping(uintptr_t address, size_t size, Owner owner, bool is_resized)
{
    heap_pages_note_free(address);
    touched_add(&mappings, address, size, owner, is_resized);
    extend(map_get(&mappings, address) ? size : 0);
}

static bool
remove_mapping(uintptr_t address)
{
    Touched *mapping = (Touched *)map_pop(&mappings, address);
    bool was_known = mapping;
    extend(mapping ? -mapping->size : 0);
    own_free(mapping);
    return was_known;
}

void
heap_pages_note_free(uintptr_t address)
{
    remove_mapping(address);
}

bool
heap_pages_covers(uintptr_t address, size_t size)
{
    return (address | (REGION - 1)) == last_region.key &&
           ((address + size) | (REGION - 1)) == last_region.key &&
           last_region.regions_dropped == PEEK(regions_dropped) && size < SMALLEST_MAPPING;
}

bool
heap_pages_has_region(uintptr_t address)
{
    return heap_pages_covers(address, 0) || map_get(&regions, address | (REGION - 1));
}

void
heap_pages_note_block(uintptr_t address, size_t size, bool is_own, bool is_resized)
{
    if (size >= SMALLEST_MAPPING && may_be_mapping(address)) {
        return add_mapping(address, size, is_own ? OWN_BLOCK : PROGRAM, is_resized);
    }
    uintptr_t end = address + size;
    for (uintptr_t start = address & -(uintptr_t)REGION; start <= end; start += REGION) {
        last_region.key = start | (REGION - 1);
        if (!map_get(&regions, last_region.key)) {
            /* Leave out the block's own pages, which calloc or realloc may have just written. */
            int64_t already = (start < address ? resident_in(start, address, NULL) : 0) +
                              (end < start + REGION ? resident_in(end, start + REGION, NULL) : 0);
            map_put(&regions, last_region.key, already + 1);
            extend(REGION - already);
        }
    }
    last_region.regions_dropped = regions_dropped;
}

void
heap_pages_note_fork(void)
{
    touched_note_fork(&mappings);
}

void
heap_pages_abandon(void)
{
    mappings = regions = (Map){0};
    POKE(regions_dropped, regions_dropped + 1);
}

/* ---- Python's arenas. The size test leaves out frame stack chunks, which use the same allocator. ---- */

static void *
arena_alloc(void *context, size_t size)
{
    void *arena = arena_allocator.alloc(context, size);
    if (arena && size >= SMALLEST_MAPPING && !native_thread.depth) {
        native_lock();
        if (is_on) {
            /* pymalloc writes a page before it reads it, so all that are present count, as after a resize. */
            bool is_own = holds_main_gil() && activity_now().own_work;
            add_mapping((uintptr_t)arena, size, is_own ? OWN_ARENA : PROGRAM, true);
            on_new_arena();
        }
        native_unlock();
    }
    return arena;
}

static void
arena_free(void *context, void *arena, size_t size)
{
    if (size >= SMALLEST_MAPPING && !native_thread.depth) {
        native_lock();
        given_back += remove_mapping((uintptr_t)arena) ? 0 : size;
        native_unlock();
    }
    arena_allocator.free(context, arena, size);
}

void
heap_pages_begin(void (*after_new_arena)(void))
{
    on_new_arena = after_new_arena;
    static_data = 0;
    is_on = true;
    given_back = 0;
    if (!is_in_arena_chain) {
        PyObject_GetArenaAllocator(&arena_allocator);
        PyObject_SetArenaAllocator(&(PyObjectArenaAllocator){arena_allocator.ctx, arena_alloc, arena_free});
    }
    is_in_arena_chain = true;
}

void
heap_pages_end(void)
{
    PyObjectArenaAllocator outermost;
    PyObject_GetArenaAllocator(&outermost);
    /* If another tool has hooked above ours, ours stays and passes calls through. */
    if (outermost.alloc == arena_alloc) {
        PyObject_SetArenaAllocator(&arena_allocator);
        is_in_arena_chain = false;
    }
    is_on = false;
    map_clear(&mappings);
    map_clear(&regions);
    map_clear(&written_pages);
    POKE(regions_dropped, regions_dropped + 1);
    extent = (Extent){0};
}

/* ---- Measuring ---- */

static bool
is_all_zero(const char *bytes, size_t size)
{
    return !bytes[0] && !memcmp(bytes, bytes + 1, size - 1);
}

/* Returns the bytes of an arena's pools that have a counted block. */
static int64_t
programs_pools_in(uintptr_t arena, size_t size)
{
    enum { POOL = 16 << 10 };
    int64_t bytes = 0;
    for (uintptr_t pool = (arena + POOL - 1) & -(uintptr_t)POOL; pool + POOL <= arena + size; pool += POOL) {
        const Entry *entries = (const Entry *)map_get(&leaves, pool | LEAF_MASK);
        bool has_block =
            entries && !is_all_zero((char *)(entries + (pool & LEAF_MASK) / 32), POOL / 32 * sizeof(Entry));
        bytes += has_block ? POOL : 0;
    }
    return bytes;
}

static void
measure_mappings(HeapPages *pages, PageReader *reader)
{
    MAP_EACH(item, &mappings) {
        Touched *mapping = (Touched *)item->value;
        bool is_settled = mapping->touched >= mapping->size - SMALLEST_PAGE;
        if (!is_settled) {
            touched_measure(mapping, item->key, reader);
            pages->examined += mapping->touched; /* the kernel skips what is untouched quickly */
        }
        int64_t own = mapping->owner == PROGRAM ? 0 : mapping->touched;
        if (mapping->owner == OWN_ARENA) {
            own = Py_MAX(own - programs_pools_in(item->key, mapping->size), 0);
            mapping->owner = own < mapping->touched / 4 ? PROGRAM : OWN_ARENA;
        }
        pages->own_objects += own;
        pages->held += mapping->touched - own;
        pages->untouched_in_mappings += mapping->size - mapping->touched;
    }
}

enum { UNMAPPED = REGION * 2 };

static bool
is_unmapped(uint64_t value)
{
    return value == UNMAPPED;
}

static void
measure_regions(HeapPages *pages)
{
    bool any_unmapped = false;
    MAP_EACH(item, &regions) {
        bool is_mapped = false;
        int64_t resident = resident_in(item->key + 1 - REGION, item->key + 1, &is_mapped),
                already = item->value - 1;
        pages->held += resident - already;
        pages->untouched_in_heaps += is_mapped ? REGION - resident : 0;
        pages->examined += REGION;
        if (!is_mapped) { /* stop tracking it, since something else may be mapped there next */
            extend(already - REGION);
            given_back += already;
            pages->held += already;
            item->value = UNMAPPED;
            any_unmapped = true;
        }
    }
    if (any_unmapped) {
        map_remove_if(&regions, is_unmapped);
        POKE(regions_dropped, regions_dropped + 1);
    }
}

enum { MOST_LEAF_PAGES = 2 * LEAF_ENTRIES * sizeof(Entry) / SMALLEST_PAGE };
static_assert(MOST_LEAF_PAGES <= 64, "a leaf's pages are bits of a word");

static void
measure_leaves(HeapPages *pages, const Map *map, size_t size)
{
    size_t page = page_size();
    unsigned char is_mapped[MOST_LEAF_PAGES];
    if (kernel_is_coarse()) { /* it counts a whole leaf once any of it is touched */
        pages->tables_at_least += map->used * size, pages->tables_at_most += map->used * size;
        pages->examined += map->used * REGION;
        return;
    }
    MAP_EACH(item, map) {
        char *leaf = (char *)item->value;
        uint64_t written = map_get(&written_pages, item->value);
        bool is_full = (size_t)__builtin_popcountll(written) == size / page;
        for (size_t i = is_full || pages_read_residency(leaf, size, is_mapped) ? size / page : 0; i--;) {
            if (is_full || is_mapped[i] & 1) {
                written |= (uint64_t)(written >> i & 1 || !is_all_zero(leaf + i * page, page)) << i;
                pages->tables_at_least += (written >> i & 1) * page;
                pages->tables_at_most += page;
            }
        }
        if (written) {
            map_put(&written_pages, item->value, written);
        }
        pages->examined += REGION;
    }
}

static void
release_empty_pages(const Map *map, size_t size)
{
    size_t page = page_size(), count = size / page;
    unsigned char is_mapped[MOST_LEAF_PAGES];
    MAP_EACH(item, map) {
        char *leaf = (char *)item->value;
        uint64_t written = map_pop(&written_pages, item->value);
        for (size_t i = pages_read_residency(leaf, size, is_mapped) ? 0 : count, start = i; i <= count; i++) {
            if (i < count && is_mapped[i] & 1 && is_all_zero(leaf + i * page, page)) {
                written &= ~((uint64_t)1 << i);
                continue;
            }
            if (start < i) {
                pages_discard(leaf + start * page, (i - start) * page);
            }
            start = i + 1;
        }
        if (written) {
            map_put(&written_pages, item->value, written);
        }
    }
}

void
heap_pages_trim_indexes(void)
{
    if (kernel_is_coarse()) { /* reading an unwritten page would take memory there */
        return;
    }
    release_empty_pages(&leaves, 2 * LEAF_ENTRIES * sizeof(Entry));
    release_empty_pages(&native_leaves, NATIVE_LEAF_BYTES);
}

int64_t
heap_pages_mapped_tables(void)
{
    return pools_used_bytes() + static_data_bytes(&(PageReader){0}) +
           leaves.used * 2 * LEAF_ENTRIES * sizeof(Entry) + native_leaves.used * NATIVE_LEAF_BYTES;
}

HeapPages
heap_pages_measure(void)
{
    PageReader reader = {0};
    int64_t exclusive = static_data_bytes(&reader);
    static_data = Py_MAX(static_data, exclusive); /* a fork makes it look smaller */
    int64_t in_pools = pools_used_bytes(), tables = in_pools - pools_untouched_bytes(&reader) + static_data;
    HeapPages pages = {.tables_at_least = tables, .tables_at_most = tables, .in_pools = in_pools};
    measure_mappings(&pages, &reader);
    page_reader_close(&reader);
    measure_regions(&pages);
    measure_leaves(&pages, &leaves, 2 * LEAF_ENTRIES * sizeof(Entry));
    measure_leaves(&pages, &native_leaves, NATIVE_LEAF_BYTES);
    pages.held -= given_back;
    return pages;
}
