#include "ledger/block_index.h"
#include "attribution/activity.h"

enum { LEAF_BYTES = 2 * LEAF_ENTRIES * sizeof(Entry) };

Leaf leaf_cache[LEAF_CACHE_SIZE];
Map records;
Map leaves;
Map large_blocks;
/* One spare Record is kept for the next large block, since scratch buffers are often allocated and freed one
 * at a time. */
static Record *unused_record;

OUTLINED Entry *
slot_after_loading_leaf(const void *block)
{
    uintptr_t address = (uintptr_t)block, key = address | LEAF_MASK;
    static Entry scratch_leaf[2 * LEAF_ENTRIES]; /* absorbs the current event's write if memory has run out */
    Entry *entries = (Entry *)map_get(&leaves, key);
    if (!entries) {
        entries = map_make_room(&leaves) ? own_pages_alloc(LEAF_BYTES, false) : NULL;
        if (!entries) {
            memory_ran_out();
            fast_path_close();
            return memset(scratch_leaf, 0, sizeof scratch_leaf);
        }
        map_put(&leaves, key, (uint64_t)entries);
    }
    if (fast_path.disabled) { /* leave the cache empty, so that every shortcut misses */
        return entries + (address & LEAF_MASK) / 32;
    }
    *leaf_for(address) =
        (Leaf){key, (uintptr_t)entries - (address >> LEAF_SHIFT) * LEAF_ENTRIES * sizeof(Entry)};
    return cached_slot(block);
}

bool
leaf_exists(const void *address)
{
    return map_get(&leaves, (uintptr_t)address | LEAF_MASK);
}

void
block_add_with_record(void *block, RowId row, size_t size, Record *record)
{
    if (!record) {
        record = unused_record ? unused_record : alloc_zeroed(&records.pool, sizeof *record);
        unused_record = NULL;
        if (!record) {
            return;
        }
        *record = (Record){0};
    }
    record->size = size;
    record->entry = entry_for(block, row, HAS_RECORD);
    if (!map_put(&records, (uint64_t)block, (uint64_t)record)) {
        own_free(record);
    }
    else if (size >= SMALLEST_FOLLOWED) {
        touched_add(&large_blocks, (uintptr_t)block, size, 0, ROW(row)->kind == GROWTH);
    }
}

void
record_release(Record *record)
{
    if (unused_record) {
        own_free(record);
    }
    else {
        unused_record = record;
    }
}

Record *
record_add_charge(Record *record, Charge charge)
{
    uint32_t count = record ? record->charge_count : 0;
    if (count && record->charges[count - 1].row == charge.row) {
        record->charges[count - 1].count += charge.count;
        record->charges[count - 1].bytes += charge.bytes;
        return record;
    }
    Record *longer = alloc_resized(&records.pool, record, sizeof *record + (count + 1) * sizeof charge);
    if (!longer) {
        return record;
    }
    record = longer;
    record->type = NULL;
    record->charges[count] = charge;
    record->charge_count = count + 1;
    return record;
}

void
blocks_each(void (*visit)(void *block, Entry *slot, void *argument), void *argument)
{
    MAP_EACH(leaf, &leaves) {
        Entry *entries = (Entry *)leaf->value;
        for (uintptr_t i = 0; i < 2 * LEAF_ENTRIES; i++) {
            if (entries[i]) {
                uintptr_t offset = 32 * (i % LEAF_ENTRIES) + SMALLEST_BLOCK * (entries[i] & 1);
                visit((void *)(leaf->key - LEAF_MASK + offset), &entries[i], argument);
            }
        }
    }
    MAP_EACH(item, &records) {
        visit((void *)item->key, &((Record *)item->value)->entry, argument);
    }
}

static void
renumber_entry(void *Py_UNUSED(block), Entry *slot, void *new_ids)
{
    RowId row = entry_row(*slot);
    *slot += entry_for(NULL, ((const RowId *)new_ids)[row], 0) - entry_for(NULL, row, 0);
}

void
blocks_renumber(const RowId *new_ids, bool live_rows_moved)
{
    MAP_EACH(item, &records) {
        Record *record = (Record *)item->value;
        for (uint32_t i = 0; i < record->charge_count; i++) {
            record->charges[i].row = new_ids[record->charges[i].row];
        }
    }
    if (live_rows_moved) {
        blocks_each(renumber_entry, (void *)new_ids);
    }
}

void
blocks_clear(void)
{
    MAP_EACH(item, &leaves) {
        *leaf_for(item->key) = (Leaf){0};
        own_pages_free((void *)item->value, LEAF_BYTES);
    }
    map_clear(&leaves);
    map_clear(&records);
    map_clear(&large_blocks);
    unused_record = NULL;
}
