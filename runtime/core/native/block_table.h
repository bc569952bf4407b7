/* Maps the address of a live malloc block to its size and its account. Call these functions with the native
 * lock.
 *
 * As in the ledger's index, each megabyte of address space has a leaf, with a 4-byte entry for each 32 bytes.
 * A hash map holds the few blocks that do not fit in an entry, or that start in the same 32 bytes as another
 * block. */
#ifndef APROF_NATIVE_BLOCK_TABLE_H
#define APROF_NATIVE_BLOCK_TABLE_H

#include "base/map.h"

enum {
    NATIVE_LEAF_BYTES = (1 << 20) / 32 * sizeof(uint32_t),
    MAX_ACCOUNTS = 1 << 22,
    SMALLEST_OUTSIDE_LEAVES = 1 << 10
};

typedef struct {
    uint32_t account; /* 0 if there is no such block */
    size_t size;
} NativeBlock;

EXTERN Map native_leaves; /* the values are the leaves' addresses */

/* The address must not be in the table. Returns false if memory has run out. */
bool block_table_add(uintptr_t address, NativeBlock block);
bool block_table_add_to_leaf(uintptr_t address,
                             NativeBlock block); /* fails unless an existing leaf can take it */
NativeBlock block_table_take(uintptr_t address);
void block_table_each(void (*each)(uintptr_t address, NativeBlock block));
void block_table_clear(void);
void block_table_abandon(void); /* empties the table without reading or freeing it, after a fork */

#endif
