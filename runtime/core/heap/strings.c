#include "heap/strings.h"
#include "base/hash.h"

/* Strings are built in a fixed buffer. This is already more than a line of a report can show. */
enum { MAX_STRING_BYTES = 240 };

static char building[MAX_STRING_BYTES + 8];
static size_t built;
static STACK(char) texts;
static STACK(size_t) offsets;
static Numbering string_ids;

void
append_utf8(const char *utf8)
{
    for (; *utf8 && built < MAX_STRING_BYTES; utf8++) {
        building[built++] = *utf8;
    }
}

void
append_str(PyObject *text)
{
    for (Py_ssize_t i = 0; text && i < PyUnicode_GET_LENGTH(text) && built < MAX_STRING_BYTES; i++) {
        built = encode_code_point(building + built, PyUnicode_READ_CHAR(text, i) ?: '?') - building;
    }
}

StringId
end_string(void)
{
    StringId id = number_of_key(&string_ids, (Key){hash_bytes(0, building, built), built, 0});
    if (id == offsets.count) {
        PUSH(offsets, texts.count);
        building[built] = 0;
        for (size_t i = 0; i <= built; i++) {
            PUSH(texts, building[i]);
        }
    }
    built = 0;
    return id;
}

StringId
intern_string(const char *utf8)
{
    append_utf8(utf8);
    return end_string();
}

const char *
string_text(StringId id)
{
    return texts.items + offsets.items[id];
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
value_in(PyObject *dict, const char *wanted)
{
    PyObject *key, *value;
    for (Py_ssize_t at = 0; dict && PyDict_Next(dict, &at, &key, &value);) {
        if (PyUnicode_Check(key) && str_is(key, wanted)) {
            return value;
        }
    }
    return NULL;
}

PyObject *
str_in(PyObject *dict, const char *key)
{
    PyObject *value = value_in(dict, key);
    return value && PyUnicode_Check(value) ? value : NULL;
}

bool
looks_like_identifier(PyObject *object)
{
    /* A longer string is more likely to be data than a name. */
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

static StringId
compose_type_name(PyTypeObject *type)
{
    if (!(type->tp_flags & Py_TPFLAGS_HEAPTYPE)) {
        return intern_string(type->tp_name);
    }
    PyObject *module = str_in(type->tp_dict, "__module__");
    if (module && !str_is(module, "builtins")) {
        str_is(module, "__mp_main__") ? append_utf8("__main__") : append_str(module);
        append_utf8(".");
    }
    append_str(((PyHeapTypeObject *)type)->ht_qualname);
    return end_string();
}

StringId
type_name_id(PyTypeObject *type)
{
    static struct {
        PyTypeObject *type;
        StringId id;
    } cache[SHAPE_CACHE_SIZE];
    __auto_type known = &cache[((uintptr_t)type >> 4) % SHAPE_CACHE_SIZE];
    if (known->type != type) {
        known->type = type;
        known->id = compose_type_name(type);
    }
    return known->id;
}
