#include "heap/words.h"
#include "base/hash.h"

enum { MAX_WORD = 240 };

static char building[MAX_WORD + 8];
static size_t built;
static STACK(char) texts;
static STACK(size_t) offsets;
static Numbering words;

void
add_text(const char *utf8)
{
    for (; *utf8 && built < MAX_WORD; utf8++) {
        building[built++] = *utf8;
    }
}

void
add_str(PyObject *text)
{
    for (Py_ssize_t i = 0; text && i < PyUnicode_GET_LENGTH(text) && built < MAX_WORD; i++) {
        built = encode_code_point(building + built, PyUnicode_READ_CHAR(text, i) ?: '?') - building;
    }
}

Word
end_word(void)
{
    Word word = number_of_key(&words, (Key){hash_bytes(0, building, built), built, 0});
    if (word == offsets.count) {
        PUSH(offsets, texts.count);
        building[built] = 0;
        for (size_t i = 0; i <= built; i++) {
            PUSH(texts, building[i]);
        }
    }
    built = 0;
    return word;
}

Word
word_of(const char *utf8)
{
    add_text(utf8);
    return end_word();
}

const char *
text_of(Word word)
{
    return texts.items + offsets.items[word];
}

bool
str_starts_with(PyObject *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return text && PyUnicode_IS_ASCII(text) && (size_t)PyUnicode_GET_LENGTH(text) >= length &&
           !memcmp(PyUnicode_DATA(text), prefix, length);
}

static bool
str_is(PyObject *text, const char *ascii)
{
    return str_starts_with(text, ascii) && (size_t)PyUnicode_GET_LENGTH(text) == strlen(ascii);
}

PyObject *
str_in(PyObject *dict, const char *wanted)
{
    PyObject *key, *value;
    for (Py_ssize_t at = 0; dict && PyDict_Next(dict, &at, &key, &value);) {
        if (PyUnicode_Check(key) && str_is(key, wanted)) {
            return PyUnicode_Check(value) ? value : NULL;
        }
    }
    return NULL;
}

bool
looks_like_identifier(PyObject *object)
{
    enum { LONGEST = 80 };
    if (!PyUnicode_CheckExact(object) || PyUnicode_GET_LENGTH(object) > LONGEST) {
        return false;
    }
    for (Py_ssize_t i = 0; i < PyUnicode_GET_LENGTH(object); i++) {
        Py_UCS4 point = PyUnicode_READ_CHAR(object, i);
        if (point != '_' && !Py_UNICODE_ISALPHA(point) && !(i && Py_UNICODE_ISDIGIT(point))) {
            return false;
        }
    }
    return PyUnicode_GET_LENGTH(object);
}

static Word
composed_type_word(PyTypeObject *type)
{
    if (!(type->tp_flags & Py_TPFLAGS_HEAPTYPE)) {
        return word_of(type->tp_name);
    }
    PyObject *module = str_in(type->tp_dict, "__module__");
    if (module && !str_is(module, "builtins")) {
        str_is(module, "__mp_main__") ? add_text("__main__") : add_str(module);
        add_text(".");
    }
    add_str(((PyHeapTypeObject *)type)->ht_qualname);
    return end_word();
}

Word
type_word(PyTypeObject *type)
{
    static struct {
        PyTypeObject *type;
        Word word;
    } cache[SHAPE_CACHE_SIZE];
    __auto_type known = &cache[((uintptr_t)type >> 4) % SHAPE_CACHE_SIZE];
    if (known->type != type) {
        known->type = type;
        known->word = composed_type_word(type);
    }
    return known->word;
}
