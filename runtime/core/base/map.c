#include "base/map.h"

static MapItem *
map_place(const Map *map, uint64_t key)
{
    size_t i = map_home(map, key);
    while (map->items[i].key && map->items[i].key != key) {
        i = (i + 1) & map->mask;
    }
    return &map->items[i];
}

static void
map_grow(Map *map)
{
    size_t capacity = map->items ? 2 * (map->mask + 1) : 64;
    /* While a few items are free, a failure to grow need not spend the reserve. */
    bool can_wait = map->used + 2 < map->mask;
    MapItem *items = can_wait ? calloc(capacity, sizeof *items) : alloc_zeroed(capacity * sizeof *items);
    if (!items) {
        memory_exhausted = true;
        return;
    }
    Map grown = {items, capacity - 1, map->used};
    MAP_EACH(item, map) {
        *map_place(&grown, item->key) = *item;
    }
    free(map->items);
    *map = grown;
}

void
map_put(Map *map, uint64_t key, uint64_t value)
{
    ASSERT(key && value);
    if (2 * map->used >= map->mask) {
        map_grow(map);
    }
    ASSERT(map->used < map->mask); /* a search ends only at an empty item */
    MapItem *item = map_place(map, key);
    map->used += !item->key;
    *item = (MapItem){key, value};
}

uint64_t
map_pop(Map *map, uint64_t key)
{
    if (!map->used) {
        return 0;
    }
    MapItem *items = map->items;
    size_t hole = map_place(map, key) - items;
    uint64_t value = items[hole].value;
    if (!value) {
        return 0;
    }
    /* Shift later items back, or a search for one of them would stop at the hole. */
    for (size_t i = (hole + 1) & map->mask; items[i].key; i = (i + 1) & map->mask) {
        if (((i - map_home(map, items[i].key)) & map->mask) >= ((i - hole) & map->mask)) {
            items[hole] = items[i];
            hole = i;
        }
    }
    items[hole] = (MapItem){0, 0};
    map->used--;
    return value;
}

void
map_clear(Map *map)
{
    free(map->items);
    *map = (Map){0};
}

void
map_free_values(Map *map)
{
    MAP_EACH(item, map) {
        free((void *)item->value);
    }
    map_clear(map);
}
