#include "cpython/texts.h"
#include "base/hash.h"
#include "base/map.h"
#include "base/vector.h"

static VECTOR(char *) texts;
static Map texts_by_hash;

Text
text_from_utf8(const char *utf8, size_t size)
{
    if (!size) {
        return 0;
    }
    uint64_t hash = hash_bytes(0, utf8, size) | 1;
    Text text = map_get(&texts_by_hash, hash);
    if (!text) {
        char *copy = memcpy(alloc_zeroed(size + 1), utf8, size);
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
    char *utf8 = alloc_zeroed(4 * length + 1), *end = utf8;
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
    ASSERT(text <= texts.count);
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
