/* A table that gives each block of memory a small integer id, and reuses the ids of freed blocks. A table of
 * all zeros is empty. */
#ifndef APROF_BASE_ID_TABLE_H
#define APROF_BASE_ID_TABLE_H

#include "base/vector.h"

typedef struct {
    VECTOR(void *) slots; /* NULL where an id is free */
    uint32_t lowest_free; /* no id below this is free */
    Pool *pool;
} IdTable;

/* Allocates a zeroed block and stores its id in *id. Returns NULL if memory has run out. */
void *id_table_new(IdTable *table, size_t size, uint32_t *id);
void id_table_free(IdTable *table, uint32_t id);
void id_table_clear(IdTable *table); /* frees every block */

#endif
