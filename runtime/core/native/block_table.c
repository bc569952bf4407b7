#include "native/block_table.h"

/* A leaf entry packs the account (20 bits), the size (10 bits), and which 8 of the 32 bytes the block starts
 * at (2 bits). A value in the hash map packs the size and then a 22-bit account. MANY_ENTRIES is a sixteenth
 * of a leaf's entries; see new_leaf(). */
enum {
    LEAF_MASK = (1 << 20) - 1,
    PLACE_BITS = 2,
    SIZE_BITS = 10,
    ENTRY_ACCOUNTS = 1 << 20,
    ACCOUNT_BITS = 22,
    MANY_ENTRIES = 2048,
};

_Static_assert(1 << SIZE_BITS == SMALLEST_OUTSIDE_LEAVES, "an entry holds any smaller size");

Map native_leaves;
static Map others;
static uintptr_t last_key;
static uint32_t *last_leaf;
static int64_t entries_since_new_leaf; /* additions minus removals */

/* A fresh page that is read and then written faults twice. So if many entries were added since the last new
 * leaf, this one is expected to fill up too, and is populated at once. */
static uint32_t *
new_leaf(uintptr_t key)
{
    bool is_dense = entries_since_new_leaf >= MANY_ENTRIES;
    void *leaf = map_make_room(&native_leaves) ? own_pages_alloc(NATIVE_LEAF_BYTES, is_dense) : NULL;
    if (!leaf) {
        return NULL;
    }
    map_put(&native_leaves, key, (uint64_t)leaf);
    entries_since_new_leaf = 0;
    return leaf;
}

/* Returns the address's entry, or NULL if it has no leaf and none was made. */
HOT uint32_t *
entry_at(uintptr_t address, bool make_leaf)
{
    uintptr_t key = address | LEAF_MASK;
    if (key != last_key) {
        uint32_t *leaf = (uint32_t *)map_get(&native_leaves, key) ?: make_leaf ? new_leaf(key) : NULL;
        if (!leaf) {
            return NULL;
        }
        last_key = key, last_leaf = leaf;
    }
    return last_leaf + (address & LEAF_MASK) / 32;
}

static uint32_t
place_of(uintptr_t address)
{
    return address / 8 % (1 << PLACE_BITS);
}

HOT bool
add_entry(uintptr_t address, NativeBlock block, bool make_leaf)
{
    bool fits = block.size < 1 << SIZE_BITS && block.account < ENTRY_ACCOUNTS && address % 8 == 0;
    uint32_t *entry = fits ? entry_at(address, make_leaf) : NULL;
    if (!entry || *entry) {
        return false;
    }
    *entry = (block.account << SIZE_BITS | block.size) << PLACE_BITS | place_of(address);
    entries_since_new_leaf++;
    return true;
}

bool
block_table_add_to_leaf(uintptr_t address, NativeBlock block)
{
    return add_entry(address, block, false);
}

bool
block_table_add(uintptr_t address, NativeBlock block)
{
    return add_entry(address, block, true) ||
           map_put(&others, address, (uint64_t)block.size << ACCOUNT_BITS | block.account);
}

static NativeBlock
block_in_entry(uint32_t entry)
{
    return (NativeBlock){entry >> PLACE_BITS >> SIZE_BITS, (entry >> PLACE_BITS) % (1 << SIZE_BITS)};
}

static NativeBlock
block_in_value(uint64_t value)
{
    return (NativeBlock){value % (1 << ACCOUNT_BITS), value >> ACCOUNT_BITS};
}

NativeBlock
block_table_take(uintptr_t address)
{
    uint32_t *entry = address % 8 ? NULL : entry_at(address, false);
    if (entry && *entry && *entry % (1 << PLACE_BITS) == place_of(address)) {
        NativeBlock block = block_in_entry(*entry);
        *entry = 0;
        entries_since_new_leaf--;
        return block;
    }
    return block_in_value(map_pop(&others, address));
}

void
block_table_each(void (*each)(uintptr_t address, NativeBlock block))
{
    MAP_EACH(item, &native_leaves) {
        const uint32_t *leaf = (uint32_t *)item->value;
        for (uintptr_t i = 0; i < NATIVE_LEAF_BYTES / sizeof *leaf; i++) {
            if (leaf[i]) {
                each(item->key - LEAF_MASK + 32 * i + 8 * (leaf[i] % (1 << PLACE_BITS)),
                     block_in_entry(leaf[i]));
            }
        }
    }
    MAP_EACH(item, &others) {
        each(item->key, block_in_value(item->value));
    }
}

void
block_table_clear(void)
{
    MAP_EACH(item, &native_leaves) {
        own_pages_free((void *)item->value, NATIVE_LEAF_BYTES);
    }
    map_clear(&native_leaves);
    map_clear(&others);
    last_key = 0;
}

void
block_table_abandon(void)
{
    native_leaves = others = (Map){0};
    last_key = 0;
}
