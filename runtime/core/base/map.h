/* A hash map from nonzero 64-bit keys to nonzero 64-bit values, with linear probing. A Map of all zeros is
 * empty, and 0 stands for a missing value. */
#ifndef APROF_BASE_MAP_H
#define APROF_BASE_MAP_H

#include "base/memory.h"

typedef struct {
    uint64_t key, value;
} MapItem;

typedef struct {
    MapItem *items;
    size_t mask, used;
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

void map_put(Map *map, uint64_t key, uint64_t value);
uint64_t map_pop(Map *map, uint64_t key);
void map_clear(Map *map);
void map_free_values(Map *map);

#define MAP_EACH(item, map)                                                                \
    for (MapItem *item = (map)->items; item && item <= (map)->items + (map)->mask; item++) \
        if (item->key)

#endif
