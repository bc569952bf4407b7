/* The block index, which maps the address of a live block to its row and size.
 *
 * The address space is divided into leaves of 1 MB, and a leaf has one 4-byte entry for each 32 bytes. Blocks
 * are 16-byte aligned, so two blocks can start in the same 32 bytes if the first is at most 16 bytes long. An
 * entry therefore says which half its block starts in, and the second block's entry goes in an overflow array
 * that follows the leaf's main array. The overflow array takes no memory until it is written.
 *
 * A large block's entry is kept in its Record instead, because in a leaf it could be the only entry on a
 * whole page. */
#ifndef APROF_LEDGER_BLOCK_INDEX_H
#define APROF_LEDGER_BLOCK_INDEX_H

#include "ledger/rows.h"
#include "ledger/touched.h"

/* Bits 31-10: the row. Bits 9-1: the size, or HAS_RECORD. Bit 0: bit 4 of the address. */
typedef uint32_t Entry;

enum {
    /* The largest value of an entry's size field. It means that the size is in the block's Record. */
    HAS_RECORD = 511,
    LEAF_SHIFT = 20,
    LEAF_MASK = (1 << LEAF_SHIFT) - 1,
    LEAF_ENTRIES = 1 << (LEAF_SHIFT - 5),
    /* No two leaves within 4 GB of address space collide in the cache. */
    LEAF_CACHE_SIZE = 4096,
    SMALLEST_BLOCK = 16,
    /* Reserves a slot for a block that is in no row at present: the pending block, or one in the reuse cache.
     * It decodes as NO_ROW with size 1, so it is not mistaken for an empty slot. */
    RESERVED_ENTRY = 2,
};

/* What one row was charged for a resized block. A probe undoes these charges when it finds the object that
 * owns the block. */
typedef struct {
    RowId row;
    uint32_t count;
    int64_t bytes;
} Charge;

/* A block's entry together with the data that does not fit in one. Large blocks have a Record, and so do
 * classes, bytearrays, sampled blocks, and blocks that were resized while their owner was being built. */
typedef struct {
    size_t size;
    PyTypeObject *type; /* the class object that this block holds, or NULL */
    Entry entry;
    uint32_t charge_count : 31;
    uint32_t is_sampled : 1; /* see samples.h */
    Charge charges[];
} Record;

typedef struct {
    uintptr_t last_address;
    uintptr_t origin; /* the leaf's entries, offset so that address / 32 indexes them directly */
} Leaf;

EXTERN Leaf leaf_cache[LEAF_CACHE_SIZE];
EXTERN Map leaves;       /* from a leaf's last address to its entries */
EXTERN Map records;      /* from a block's address to its Record */
EXTERN Map large_blocks; /* those that are not known to be all in memory: see touched.h */

Entry *slot_after_loading_leaf(const void *block);
void blocks_renumber(const RowId *new_ids, bool live_rows_moved); /* `new_ids` is indexed by the old ones */
void blocks_clear(void);

/* Calls `visit` for each nonempty entry, including reserved ones. `visit` must not add or remove blocks. */
void blocks_each(void (*visit)(void *block, Entry *slot, void *argument), void *argument);

HOT RowId
entry_row(Entry entry)
{
    return entry >> 10;
}
HOT size_t
entry_size(Entry entry)
{
    return entry >> 1 & HAS_RECORD;
}
HOT Entry
half_of(const void *block)
{
    return (uintptr_t)block >> 4 & 1;
}

HOT bool
is_small(size_t size)
{
    return size - 1 < HAS_RECORD - 1;
}
HOT bool
entry_is_for(Entry entry, const void *block)
{
    return (entry & 1) == half_of(block);
}

HOT Entry
entry_for(const void *block, RowId row, size_t size)
{
    ASSERT(row < MAX_ROWS && size <= HAS_RECORD);
    return row << 10 | (Entry)size << 1 | half_of(block);
}

/* The amount to add to a reserved entry to turn it into the block's real entry. The reserved entry has the
 * address bit already. */
HOT Entry
entry_delta_for(RowId row, size_t size)
{
    return entry_for(NULL, row, size) - RESERVED_ENTRY;
}

HOT Leaf *
leaf_for(uintptr_t address)
{
    return &leaf_cache[(address >> LEAF_SHIFT) % LEAF_CACHE_SIZE];
}

/* Returns the block's main slot, or NULL if its leaf is not in the cache. */
HOT Entry *
cached_slot(const void *block)
{
    uintptr_t address = (uintptr_t)block;
    Leaf *leaf = leaf_for(address);
    if (UNLIKELY(leaf->last_address != (address | LEAF_MASK))) {
        return NULL;
    }
    Entry *slot = (Entry *)(leaf->origin + (address >> 5) * sizeof(Entry));
    if (!slot) {
        __builtin_unreachable();
    }
    return slot;
}

HOT Entry *
main_slot(const void *block)
{
    Entry *slot = cached_slot(block);
    return slot ? slot : slot_after_loading_leaf(block);
}

HOT Record *
record_of(const void *block)
{
    return (Record *)map_get(&records, (uint64_t)block);
}

HOT Entry *
slot_in_record(const void *block)
{
    Record *record = record_of(block);
    return record ? &record->entry : NULL;
}

/* Returns the block's entry, or NULL if the block is not indexed. `slot` must be its main slot. */
HOT Entry *
block_find_from(Entry *slot, const void *block)
{
    if (LIKELY(*slot && entry_is_for(*slot, block))) {
        return slot;
    }
    slot += LEAF_ENTRIES;
    return slot_in_record(block) ?: *slot && entry_is_for(*slot, block) ? slot : NULL;
}

HOT Entry *
block_find(const void *block)
{
    Entry *slot = cached_slot(block);
    return LIKELY(slot) ? block_find_from(slot, block)
                        : slot_in_record(block) ?: block_find_from(slot_after_loading_leaf(block), block);
}

bool leaf_exists(const void *address);

/* Like block_find(), for a word that may not be an address at all. It never creates a leaf. */
HOT Entry *
block_find_if_address(const void *word)
{
    if ((uintptr_t)word <= UINT16_MAX || (uintptr_t)word % SMALLEST_BLOCK) {
        return NULL;
    }
    return cached_slot(word) || leaf_exists(word) ? block_find(word) : slot_in_record(word);
}

HOT size_t
block_size(const void *block, Entry entry)
{
    return LIKELY(entry_size(entry) != HAS_RECORD) ? entry_size(entry) : record_of(block)->size;
}

/* Takes ownership of `record`, which may be NULL. */
void block_add_with_record(void *block, RowId row, size_t size, Record *record);

HOT Entry *
slot_for_new(const void *block)
{
    ASSERT((uintptr_t)block % SMALLEST_BLOCK == 0);
    Entry *slot = main_slot(block);
    return UNLIKELY(*slot) && !entry_is_for(*slot, block) ? slot + LEAF_ENTRIES : slot;
}

HOT Entry *
slot_reserve(const void *block)
{
    Entry *slot = slot_for_new(block);
    *slot = RESERVED_ENTRY | half_of(block);
    return slot;
}

HOT bool
is_reserved_for(const Entry *slot, const void *block)
{
    return *slot == (RESERVED_ENTRY | half_of(block));
}

HOT void
block_add(void *block, RowId row, size_t size)
{
    if (LIKELY(size < HAS_RECORD)) {
        *slot_for_new(block) = entry_for(block, row, size);
    }
    else {
        block_add_with_record(block, row, size, NULL);
    }
}

/* What block_remove() took out of the index. The caller frees the record, if there is one. */
typedef struct {
    RowId row;
    size_t size;
    Record *record;
} Removed;

HOT Removed
block_remove(const void *block, Entry *slot)
{
    ASSERT(*slot && entry_is_for(*slot, block) && !is_reserved_for(slot, block));
    Removed removed = {entry_row(*slot), entry_size(*slot), NULL};
    *slot = 0;
    if (UNLIKELY(removed.size == HAS_RECORD)) {
        removed.record = (Record *)map_pop(&records, (uint64_t)block);
        removed.size = removed.record ? removed.record->size : 0;
        if (removed.size >= SMALLEST_FOLLOWED) {
            touched_remove(&large_blocks, (uintptr_t)block);
        }
    }
    return removed;
}

void record_release(Record *record);
Record *record_add_charge(Record *record, Charge charge);

#endif
