/* The core's containers. They use libc's allocator, never Python's, so the hooks can call them. */
#ifndef APROF_TABLES_H
#define APROF_TABLES_H

#include "compat.h"

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define HOT static inline __attribute__((always_inline))
#define OUTLINED __attribute__((noinline))

/* Lets the compiler address the core's globals directly, not through the GOT. */
#pragma GCC visibility push(hidden)

/* Set when memory runs short. The tables still have room for the event in hand; after it the
 * profiler stops counting and says so. */
extern bool tables_exhausted;

void tables_hold_reserve(void);
void *zeroed(size_t size);
void *resized(void *memory, size_t size);

/* Things are interned by a 64-bit hash alone: a million of them collide once in 30 million runs. */
HOT uint64_t
mix(uint64_t hash, uint64_t value)
{
    __uint128_t product = (__uint128_t)(hash ^ value ^ 0x2d358dccaa6c78a5) * 0x9e3779b97f4a7c15;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t mix_bytes(uint64_t hash, const void *bytes, size_t size);

/* Open addressing from nonzero keys to nonzero values. All zeros is an empty map. */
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

#define VECTOR(Item)              \
    struct {                      \
        Item *items;              \
        uint32_t count, capacity; \
    }

void *vector_grown(void *items, uint32_t count, uint32_t *capacity, size_t item_size);

/* Grows early, so that a failure leaves room for the event in hand. */
#define VECTOR_SLACK 8
#define VECTOR_PUSH(vector, item)                                                                       \
    ((vector).count + VECTOR_SLACK > (vector).capacity                                                  \
         ? (vector).items =                                                                             \
               vector_grown((vector).items, (vector).count, &(vector).capacity, sizeof *(vector).items) \
         : 0,                                                                                           \
     (vector).items[(vector).count] = (item), (vector).count++)
#define VECTOR_CLEAR(vector) \
    (free((vector).items), (vector).items = NULL, (vector).count = (vector).capacity = 0)

/* An interned copy of a string, so that no Python object is kept alive. 0 is the empty text. */
typedef uint32_t Text;

Text text_from_utf8(const char *utf8, size_t size);
Text text_from_object(PyObject *string); /* 0 for NULL and for anything but a str */
const char *text_utf8(Text text);
PyObject *text_to_object(Text text);
uint32_t text_count(void);
void texts_clear(void);

#endif
