#include "base/id_table.h"

void *
id_table_new(IdTable *table, size_t size, uint32_t *id)
{
    while (table->lowest_free < table->slots.count && table->slots.items[table->lowest_free]) {
        table->lowest_free++;
    }
    *id = table->lowest_free;
    if (*id == table->slots.count && VECTOR_PUSH(table->slots, NULL) == NO_INDEX) {
        return NULL;
    }
    return table->slots.items[*id] = alloc_zeroed(&table->pool, size);
}

void
id_table_free(IdTable *table, uint32_t id)
{
    own_free(table->slots.items[id]);
    table->slots.items[id] = NULL;
    table->lowest_free = id < table->lowest_free ? id : table->lowest_free;
}

void
id_table_clear(IdTable *table)
{
    pool_drop(&table->pool);
    VECTOR_CLEAR(table->slots);
    table->lowest_free = 0;
}
