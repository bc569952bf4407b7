#include "cpython/texts.h"
#include "base/hash.h"
#include "base/id_table.h"
#include "base/map.h"

typedef struct {
    NameUsage usage;
    char utf8[];
} Stored;

static const char *const fixed[FIRST_STORED_TEXT] = {[0] = "",
                                                     [TEXT_OVERFLOW] = "<overflow>",
                                                     [TEXT_INTERPRETER] = "<interpreter>",
                                                     [TEXT_OMITTED] = "<frames omitted>"};
static IdTable texts;
static Map texts_by_hash;

static Stored *
stored(Text text)
{
    ASSERT(text >= FIRST_STORED_TEXT && text < text_count() && texts.slots.items[text - FIRST_STORED_TEXT]);
    return texts.slots.items[text - FIRST_STORED_TEXT];
}

Text
text_from_utf8(const char *utf8, size_t size)
{
    if (!size) {
        return 0;
    }
    uint64_t hash = hash_bytes(0, utf8, size) | 1;
    Text text = map_get(&texts_by_hash, hash);
    if (!text) {
        Stored *new =
            map_make_room(&texts_by_hash) ? id_table_new(&texts, sizeof *new + size + 1, &text) : NULL;
        if (!new) {
            return TEXT_OVERFLOW;
        }
        memcpy(new->utf8, utf8, size);
        text += FIRST_STORED_TEXT;
        map_put(&texts_by_hash, hash, text);
        eviction.new_names++;
    }
    usage_touch(&stored(text)->usage);
    return text;
}

char *
encode_code_point(char *end, Py_UCS4 point)
{
    int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    *end++ = (char)("\x00\xc0\xe0\xf0"[trailing] | point >> 6 * trailing);
    while (trailing--) {
        *end++ = (char)(0x80 | (point >> 6 * trailing & 0x3f));
    }
    return end;
}

/* Encodes by hand, because Python's encoder allocates, and rejects the lone surrogates that file names can
 * contain. */
static char *
encode(PyObject *string, size_t *size)
{
    size_t length = string && PyUnicode_Check(string) ? PyUnicode_GET_LENGTH(string) : 0;
    char *utf8 = alloc_zeroed(NULL, 4 * length + 1), *end = utf8;
    for (size_t i = 0; utf8 && i < length; i++) {
        end = encode_code_point(end, PyUnicode_READ_CHAR(string, i));
    }
    *size = end - utf8;
    return utf8;
}

char *
utf8_copy(PyObject *string)
{
    return encode(string, &(size_t){0});
}

Text
text_from_object(PyObject *string)
{
    if (!string || !PyUnicode_Check(string)) {
        return 0;
    }
    if (PyUnicode_IS_COMPACT_ASCII(string)) {
        return text_from_utf8(PyUnicode_DATA(string), PyUnicode_GET_LENGTH(string));
    }
    size_t size;
    char *utf8 = encode(string, &size);
    Text text = utf8 ? text_from_utf8(utf8, size) : TEXT_OVERFLOW;
    own_free(utf8);
    return text;
}

const char *
text_utf8(Text text)
{
    return text < FIRST_STORED_TEXT ? fixed[text] : stored(text)->utf8;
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
    return texts.slots.count + FIRST_STORED_TEXT;
}

void
texts_clear(void)
{
    id_table_clear(&texts);
    map_clear(&texts_by_hash);
}

NameUsage *
text_usage(Text text)
{
    static NameUsage never_evicted;
    return text < FIRST_STORED_TEXT ? &never_evicted : &stored(text)->usage;
}

NameUsage **
texts_list_usages(NameUsage **next)
{
    MAP_EACH(item, &texts_by_hash) {
        *next++ = text_usage(item->value);
    }
    return next;
}

static bool
free_if_evicted(uint64_t text)
{
    NameUsage *usage = text_usage(text);
    if (usage->is_evicted && !usage->is_needed) {
        id_table_free(&texts, text - FIRST_STORED_TEXT);
        return true;
    }
    usage_reset(usage);
    return false;
}

void
texts_sweep(void)
{
    map_remove_if(&texts_by_hash, free_if_evicted);
}
