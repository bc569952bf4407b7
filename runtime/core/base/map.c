#include "base/map.h"

/* A map grows when it is half full, or from this many slots when it is three quarters full, to save memory.
 */
enum { LARGE_MAP = 1 << 13 };

static MapItem *
map_place(const Map *map, uint64_t key)
{
    size_t i = map_home(map, key);
    while (map->items[i].key && map->items[i].key != key) {
        i = (i + 1) & map->mask;
    }
    return &map->items[i];
}

bool
map_make_room(Map *map)
{
    if (map->used < map->mask / 4 * (map->mask < LARGE_MAP ? 2 : 3)) {
        return true;
    }
    size_t capacity = map->items ? 2 * (map->mask + 1) : 64;
    MapItem *items = alloc_zeroed(NULL, capacity * sizeof *items);
    if (!items) {
        return map->used < map->mask; /* a search ends only at an empty slot, so one must stay empty */
    }
    Map grown = {items, capacity - 1, map->used, map->pool};
    MAP_EACH(item, map) {
        *map_place(&grown, item->key) = *item;
    }
    own_free(map->items);
    *map = grown;
    return true;
}

bool
map_put(Map *map, uint64_t key, uint64_t value)
{
    ASSERT(key && value);
    if (!map_make_room(map) && !map_get(map, key)) {
        return false;
    }
    MapItem *item = map_place(map, key);
    map->used += !item->key;
    *item = (MapItem){key, value};
    return true;
}

void *
map_put_new(Map *map, uint64_t key, size_t size)
{
    void *value = map_make_room(map) ? alloc_zeroed(&map->pool, size) : NULL;
    if (value) {
        map_put(map, key, (uint64_t)value);
    }
    return value;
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
map_remove_if(Map *map, bool (*should_remove)(uint64_t value))
{
    if (!map->used) {
        return;
    }
    /* A removal shifts later items back, but never past an empty slot. By starting at an empty slot, the loop
     * meets each item exactly once. */
    size_t start = map_place(map, 0) - map->items;
    for (size_t step = 1; step <= map->mask; step++) {
        MapItem *item = &map->items[(start + step) & map->mask];
        while (item->key && should_remove(item->value)) {
            map_pop(map, item->key);
        }
    }
}

void
map_empty(Map *map)
{
    if (map->items) {
        memset(map->items, 0, (map->mask + 1) * sizeof *map->items);
    }
    map->used = 0;
}

void
map_clear(Map *map)
{
    pool_drop(&map->pool);
    own_free(map->items);
    *map = (Map){0};
}
