#define _GNU_SOURCE
#include "native/block_table.h"
#include <sys/mman.h>

/* An entry's bits are the account, the size, and which 8 bytes the block starts at. A value in the map is the
 * size and then the account. */
enum {
    LEAF_MASK = (1 << 20) - 1,
    PLACE_BITS = 2,
    SIZE_BITS = 10,
    ENTRY_ACCOUNTS = 1 << 20,
    ACCOUNT_BITS = 22
};

Map native_leaves;
static Map others;
static uintptr_t last_key;
static uint32_t *last_leaf;

/* NULL if there is no leaf, and none is wanted or can be made. */
static uint32_t *
entry_at(uintptr_t address, bool make_leaf)
{
    uintptr_t key = address | LEAF_MASK;
    if (key != last_key) {
        uint32_t *leaf = (uint32_t *)map_get(&native_leaves, key);
        if (!leaf && make_leaf && map_make_room(&native_leaves)) {
            leaf = mmap(NULL, NATIVE_LEAF_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            if (leaf == MAP_FAILED) {
                return NULL;
            }
            madvise(leaf, NATIVE_LEAF_BYTES, MADV_NOHUGEPAGE);
            map_put(&native_leaves, key, (uint64_t)leaf);
        }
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

bool
block_table_add(uintptr_t address, NativeBlock block)
{
    bool fits = block.size < 1 << SIZE_BITS && block.account < ENTRY_ACCOUNTS && address % 8 == 0;
    uint32_t *entry = fits ? entry_at(address, true) : NULL;
    if (entry && !*entry) {
        *entry = (block.account << SIZE_BITS | block.size) << PLACE_BITS | place_of(address);
        return true;
    }
    return map_put(&others, address, (uint64_t)block.size << ACCOUNT_BITS | block.account);
}

NativeBlock
block_table_take(uintptr_t address)
{
    uint32_t *entry = address % 8 ? NULL : entry_at(address, false);
    if (entry && *entry && *entry % (1 << PLACE_BITS) == place_of(address)) {
        uint32_t bits = *entry >> PLACE_BITS;
        *entry = 0;
        return (NativeBlock){bits >> SIZE_BITS, bits % (1 << SIZE_BITS)};
    }
    uint64_t value = map_pop(&others, address);
    return (NativeBlock){value % (1 << ACCOUNT_BITS), value >> ACCOUNT_BITS};
}

void
block_table_clear(void)
{
    MAP_EACH(item, &native_leaves) {
        munmap((void *)item->value, NATIVE_LEAF_BYTES);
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
