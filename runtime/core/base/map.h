/* A hash map from nonzero 64-bit keys to nonzero 64-bit values, with linear probing. A Map of all zeros is
 * empty, and 0 stands for a missing value. */
#ifndef APROF_BASE_MAP_H
#define APROF_BASE_MAP_H

#include "base/out_of_memory.h"

typedef struct {
    uint64_t key, value;
} MapItem;

typedef struct {
    MapItem *items;
    size_t mask, used;
    Pool *pool; /* owns the values that map_put_new() allocates */
} Map;

HOT size_t
map_home(const Map *map, uint64_t key)
{
    return (key * 0x9e3779b97f4a7c15 >> 32) & map->mask;
}

HOT uint64_t
map_get(const Map *map, uint64_t key)
{
    if (!map->used) {
        return 0;
    }
    for (size_t i = map_home(map, key);; i = (i + 1) & map->mask) {
        if (map->items[i].key == key || !map->items[i].key) {
            return map->items[i].value;
        }
    }
}

/* These three fail only when memory has run out, and then leave the map unchanged. */
bool map_make_room(Map *map); /* for one more item */
bool map_put(Map *map, uint64_t key, uint64_t value);
void *map_put_new(Map *map, uint64_t key, size_t size); /* allocates a zeroed block as the value */

uint64_t map_pop(Map *map, uint64_t key);
/* Calls `should_remove` once for each value, and removes the items for which it returns true. The callback
 * may free the value. */
void map_remove_if(Map *map, bool (*should_remove)(uint64_t value));
void map_empty(Map *map); /* removes every item, and keeps the table's memory */
void map_clear(Map *map); /* frees the table, and the blocks from map_put_new() */

#define MAP_EACH(item, map)                                                                \
    for (MapItem *item = (map)->items; item && item <= (map)->items + (map)->mask; item++) \
        if (item->key)

#endif
