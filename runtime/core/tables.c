#include "tables.h"

enum { RESERVE_SIZE = 4 << 20 };

bool tables_exhausted;
static void *reserve;

void
tables_hold_reserve(void)
{
    if (!reserve) {
        reserve = malloc(RESERVE_SIZE);
    }
    tables_exhausted = false;
}

void *
resized(void *memory, size_t size)
{
    void *result = realloc(memory, size);
    if (!result) {
        tables_exhausted = true;
        free(reserve);
        reserve = NULL;
        if (!(result = realloc(memory, size))) {
            Py_FatalError("aprof: out of memory");
        }
    }
    return result;
}

void *
zeroed(size_t size)
{
    void *result = calloc(1, size);
    return result ? result : memset(resized(NULL, size), 0, size);
}

uint64_t
mix_bytes(uint64_t hash, const void *bytes, size_t size)
{
    hash = mix(hash, size);
    for (size_t done = 0; done < size; done += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + done, Py_MIN(size - done, 8));
        hash = mix(hash, word);
    }
    return hash;
}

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
    bool can_wait = map->used + 2 < map->mask;
    MapItem *items = can_wait ? calloc(capacity, sizeof *items) : zeroed(capacity * sizeof *items);
    if (!items) {
        tables_exhausted = true;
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
    if (2 * map->used >= map->mask) {
        map_grow(map);
    }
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
    /* Shift later items back, so that no probe sequence is cut by the hole. */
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

void *
vector_grown(void *items, uint32_t count, uint32_t *capacity, size_t item_size)
{
    uint32_t wanted = count + count / 2 + 2 * VECTOR_SLACK;
    void *grown = count < *capacity ? realloc(items, wanted * item_size) : resized(items, wanted * item_size);
    if (!grown) {
        tables_exhausted = true;
        return items;
    }
    *capacity = wanted;
    return grown;
}

static VECTOR(char *) texts;
static Map texts_by_hash;

Text
text_from_utf8(const char *utf8, size_t size)
{
    if (!size) {
        return 0;
    }
    uint64_t hash = mix_bytes(0, utf8, size) | 1;
    Text text = map_get(&texts_by_hash, hash);
    if (!text) {
        char *copy = memcpy(zeroed(size + 1), utf8, size);
        text = VECTOR_PUSH(texts, copy) + 1;
        map_put(&texts_by_hash, hash, text);
    }
    return text;
}

Text
text_from_object(PyObject *string)
{
    if (!string || !PyUnicode_Check(string)) {
        return 0;
    }
    size_t length = PyUnicode_GET_LENGTH(string);
    if (PyUnicode_IS_COMPACT_ASCII(string)) {
        return text_from_utf8(PyUnicode_DATA(string), length);
    }
    /* Python's encoder allocates, and refuses the surrogates that file names can hold. */
    char *utf8 = zeroed(4 * length + 1), *end = utf8;
    for (size_t i = 0; i < length; i++) {
        Py_UCS4 point = PyUnicode_READ_CHAR(string, i);
        int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
        *end++ = (char)("\x00\xc0\xe0\xf0"[trailing] | point >> 6 * trailing);
        while (trailing--) {
            *end++ = (char)(0x80 | (point >> 6 * trailing & 0x3f));
        }
    }
    Text text = text_from_utf8(utf8, end - utf8);
    free(utf8);
    return text;
}

const char *
text_utf8(Text text)
{
    return text ? texts.items[text - 1] : "";
}

PyObject *
text_to_object(Text text)
{
    const char *utf8 = text_utf8(text);
    return PyUnicode_DecodeUTF8(utf8, strlen(utf8), "surrogatepass");
}

uint32_t
text_count(void)
{
    return texts.count + 1;
}

void
texts_clear(void)
{
    for (uint32_t i = 0; i < texts.count; i++) {
        free(texts.items[i]);
    }
    VECTOR_CLEAR(texts);
    map_clear(&texts_by_hash);
}
