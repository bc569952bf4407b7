#include "heap/blocks.h"
#include "heap/memory_scan.h"
#include "heap/pools.h"
#include "heap/sizes.h"
#include "ledger/block_index.h"
#include "native/accounts.h"
#include "platform/malloc_blocks.h"
#include "platform/pages.h"

/* An object lies up to this far into its block, after a debugging allocator's header and its own pre-header.
 * Python's blocks from this size on get a record in any case, since another malloc's headers cannot be read.
 */
enum { LONGEST_PREFIX = 48, LARGE_BLOCK = 4096 };

Blocks blocks;

static const AddressSet *objects;
static AddressSet storage; /* the blocks of Python's that are not objects, and need no owner */
static const RowFacts *row_facts;
static STACK(PageRun) heaps, large_ones;

/* The blocks are listed twice: to number them by address, and then to fill in their records. */
static void
add_block(uintptr_t start, size_t size, BlockSort sort, uint32_t source)
{
    progress++;
    if (start % 8) {
        return;
    }
    if (!blocks.items) {
        set_add(&blocks.starts, (void *)start);
        if (!span_of(&blocks.starts, start + size - !!size)) {
            span_added(&blocks.starts, start + size - 1);
        }
        return;
    }
    for (size_t at = 0; sort != PYTHONS_BLOCK && at <= LONGEST_PREFIX && at < size; at += 16) {
        sort = set_has(objects, (void *)(start + at)) || set_has(&storage, (void *)(start + at))
                   ? PYTHONS_BLOCK
                   : sort;
    }
    blocks.items[id_in(&blocks.starts, (void *)start)] =
        (Block){{.ob_type = &BlockType}, start, sort, .size = size, .source = source};
}

/* ---- Python's own ---- */

static void
note_if_large(const void *block, size_t size)
{
    if (size >= LARGE_BLOCK) {
        PUSH(large_ones, ((PageRun){(uintptr_t)block, (uintptr_t)block + size}));
    }
}

static void
note_storage(const void *block, size_t size)
{
    if (block && (uintptr_t)block % 8 == 0) {
        set_add(&storage, block);
        note_if_large(block, size);
    }
}

static void
note_object(PyObject *object, uint32_t Py_UNUSED(id))
{
    if (PyBytes_Check(object) || PyUnicode_Check(object)) {
        note_if_large(object, object_size(object));
    }
    each_storage_block(object, note_storage);
}

static STACK(const void *) buffers;

static void
note_if_unowned(void *block, Entry *slot, void *Py_UNUSED(argument))
{
    progress++;
    if (set_has(objects, block) || set_has(objects, (char *)block + sizeof(PyGC_Head)) ||
        set_has(&storage, block)) {
        return;
    }
    Kind kind = entry_row(*slot) ? row_facts[entry_row(*slot)].kind : RESULT;
    if (kind == RESULT || kind == IMPLICIT) { /* an object that is half built, or waits to be reused */
        set_add(&storage, block);
    }
    else {
        PUSH(buffers, block);
    }
}

static STACK(PageRun) small_buffers;

static void
note_if_small_buffer(uintptr_t word)
{
    static AddressSet seen;
    size_t size = word % 16 || set_has(objects, (void *)word) || set_has(&storage, (void *)word)
                      ? 0
                      : size_in_pool(word, true);
    if (size && set_add(&seen, (void *)word)) {
        PUSH(small_buffers, ((PageRun){word, word + size}));
    }
}

/* An extension's struct from before counting began may be one of pymalloc's blocks, and lead on to malloc's.
 */
static void
find_small_buffers(const ObjectsWithWords *roots)
{
    for (size_t i = 0; i < roots->all.count; i++, progress++) {
        PyObject *object = roots->all.items[i];
        EACH_UNKNOWN_FIELD(field, object) {
            note_if_small_buffer((uintptr_t)*field);
        }
    }
}

/* ---- malloc's ---- */

static void
add_uncounted(uintptr_t start, size_t size)
{
    add_block(start, size, UNCOUNTED_BLOCK, 0);
}

static void
add_counted(uintptr_t start, NativeBlock block)
{
    add_block(start, block.size, MALLOC_BLOCK, block.account);
}

static void
note_heap(uintptr_t start, uintptr_t end)
{
    if (!blocks.items) {
        PUSH(heaps, ((PageRun){start, end}));
    }
}

bool
is_in_malloc_heap(uintptr_t address)
{
    size_t low = 0, high = heaps.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        heaps.items[middle].end <= address ? (low = middle + 1) : (high = middle);
    }
    return low < heaps.count && heaps.items[low].start <= address;
}

static STACK(PageRun) mapped_ones;
static uintptr_t searched_to, search_limit;

static void
note_mapped(uintptr_t start, size_t size)
{
    PUSH(mapped_ones, ((PageRun){start, start + size}));
}

static void
find_mapped_in(uintptr_t start, uintptr_t end)
{
    for (searched_to = Py_MAX(searched_to, start); searched_to < end; progress++) {
        size_t size =
            is_in_malloc_heap(searched_to) ? 0 : visit_mapped_block(searched_to, search_limit, note_mapped);
        searched_to += size ?: page_size();
    }
}

static void
add_runs(const PageRun *runs, size_t count, BlockSort sort)
{
    for (size_t i = 0; i < count; i++) {
        add_block(runs[i].start, runs[i].end - runs[i].start, sort, 0);
    }
}

/* A later record replaces an earlier one of the same block, so the best informed come last. */
static void
add_all(void)
{
    for (const Mapping *at = mappings.items; at < mappings.items + mappings.count; at++) {
        each_block_in_heaps(*at, add_uncounted, note_heap);
        if (!blocks.items && at->sort == ANONYMOUS_MAPPING) {
            search_limit = at->end;
            each_readable_part(at->start, at->end, find_mapped_in);
        }
    }
    add_runs(mapped_ones.items, mapped_ones.count, UNCOUNTED_BLOCK);
    add_runs(small_buffers.items, small_buffers.count, UNCOUNTED_BLOCK);
    add_runs(large_ones.items, large_ones.count, PYTHONS_BLOCK);
    if (row_facts) {
        block_table_each(add_counted);
    }
    for (size_t i = 0; i < buffers.count; i++) {
        Entry entry = *block_find_if_address(buffers.items[i]);
        add_block((uintptr_t)buffers.items[i], block_size(buffers.items[i], entry), BUFFER_BLOCK,
                  entry_row(entry));
    }
}

void
find_blocks(const AddressSet *found_objects, const ObjectsWithWords *roots, const WalkRequest *request)
{
    objects = found_objects, row_facts = request->rows;
    set_each(objects, note_object);
    if (row_facts) {
        blocks_each(note_if_unowned, NULL);
    }
    find_small_buffers(roots);
    set_add(&blocks.starts, NULL); /* so that every address has a block at or before it */
    add_all();
    size_t count = set_assign_ids_in_order(&blocks.starts);
    if (count > 1 && count <= request->most_blocks && mappings.count && request->globals_count) {
        NEW_ARRAY(blocks.items, blocks.count = count);
        blocks.items[0].sort = PYTHONS_BLOCK;
        add_all();
        blocks.lowest = blocks.items[1].start;
        blocks.extent = blocks.items[count - 1].start + blocks.items[count - 1].size + 1 - blocks.lowest;
    }
    for (Block *block = blocks.items; block < blocks.items + blocks.count; block++) {
        if (block->size >> SPAN_SHIFT) {
            PUSH(blocks.long_ones, block);
        }
    }
    RELEASE_STACK(buffers);
    RELEASE_STACK(large_ones);
}

Block *
long_block_at(uintptr_t address)
{
    size_t low = 0, high = blocks.long_ones.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        blocks.long_ones.items[middle]->start <= address ? (low = middle) : (high = middle);
    }
    Block *block = blocks.long_ones.items[low];
    return address - block->start < block->size ? block : NULL;
}

RowId
row_of_holder(PyObject *holder)
{
    if (!is_block(holder)) {
        const Entry *slot =
            row_facts ? block_find_if_address((char *)holder - preheader_size(Py_TYPE(holder))) : NULL;
        return slot ? entry_row(*slot) : NO_ROW;
    }
    const Block *block = (Block *)holder;
    return block->sort == MALLOC_BLOCK                                   ? row_of_account(block->source)
           : block->sort == BUFFER_BLOCK || block->sort == FOREIGN_BLOCK ? block->source
                                                                         : NO_ROW;
}

bool
has_known_memory(uintptr_t start, uintptr_t end)
{
    return set_has_any(objects, start, end) || set_has_any(&storage, start, end) ||
           set_has_any(&blocks.starts, start, end);
}
