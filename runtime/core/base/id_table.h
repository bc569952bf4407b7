/* Numbers blocks of memory, and gives the numbers of freed ones to new ones. A table of all zeros is empty.
 */
#ifndef APROF_BASE_ID_TABLE_H
#define APROF_BASE_ID_TABLE_H

#include "base/vector.h"

typedef struct {
    VECTOR(void *) slots; /* NULL where a number is free */
    uint32_t lowest_free; /* no number below this is free */
    Pool *pool;
} IdTable;

/* A new block of zeros, whose number goes in *id. NULL if memory has run out. */
void *id_table_new(IdTable *table, size_t size, uint32_t *id);
void id_table_free(IdTable *table, uint32_t id);
void id_table_clear(IdTable *table); /* frees every block */

#endif
