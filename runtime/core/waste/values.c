#include "waste/values.h"
#include "base/hash.h"
#include "heap/graph.h"

enum { DEEPEST_TUPLE = 4, LONGEST_COMMON_PART = 256, HASHED_AT_ONCE = 16 << 20 };

/* A copy of the first fields of decimal.Decimal. */
typedef struct {
    PyObject_HEAD
    Py_hash_t hash;
    uint8_t flags;
    Py_ssize_t exponent, digits, length, allocated;
    size_t *words;
} Decimal;

enum { DECIMAL_SIGN_AND_SPECIALS = 15 };

static uint64_t
hash_of_data(uint64_t hash, const char *data, size_t size)
{
    for (; size > HASHED_AT_ONCE; data += HASHED_AT_ONCE, size -= HASHED_AT_ONCE, progress++) {
        hash = hash_bytes(hash, data, HASHED_AT_ONCE);
    }
    return hash_bytes(hash, data, size);
}

static uint64_t hash_within(PyObject *object, int depth);

static uint64_t
hash_of_tuple(PyObject *tuple, int depth)
{
    uint64_t hash = depth < DEEPEST_TUPLE && PyTuple_GET_SIZE(tuple) <= LONGEST_RECORD;
    for (Py_ssize_t i = 0; hash && i < PyTuple_GET_SIZE(tuple); i++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, i);
        uint64_t part = item == Py_None ? 1 : item ? hash_within(item, depth + 1) : 0;
        hash = part ? hash_mix(hash, part) : 0;
    }
    return hash;
}

/* Many values may have one long part in common, which would take too long to hash for each of them. */
static bool
is_common_and_long(PyObject *part)
{
    Py_ssize_t size = PyUnicode_Check(part) ? PyUnicode_GET_LENGTH(part)
                      : PyBytes_Check(part) ? PyBytes_GET_SIZE(part)
                      : PyLong_Check(part)  ? (Py_ssize_t)int_digits(part)
                                            : 0;
    return size > LONGEST_COMMON_PART && Py_REFCNT(part) > 1;
}

static uint64_t
hash_of_contents(PyObject *object, int depth)
{
    if (depth && is_common_and_long(object)) {
        return hash_mix(1, (uintptr_t)object) | 1;
    }
    if (PyUnicode_Check(object)) {
        int kind = PyUnicode_KIND(object);
        return hash_of_data(kind, PyUnicode_DATA(object), kind * PyUnicode_GET_LENGTH(object));
    }
    if (PyBytes_Check(object)) {
        return hash_of_data(1, PyBytes_AS_STRING(object), PyBytes_GET_SIZE(object));
    }
    if (PyLong_Check(object)) {
        return hash_bytes(int_is_negative(object), int_digit_array(object),
                          int_digits(object) * sizeof(digit));
    }
    if (PyTuple_Check(object)) {
        return hash_of_tuple(object, depth);
    }
    if (shape_of(object) == FLOAT_SHAPE) {
        double number = PyFloat_AS_DOUBLE(object);
        return number == number ? hash_bytes(1, &number, sizeof number) : 0; /* no table can share a NaN */
    }
    if (shape_of(object) != UNKNOWN_SHAPE || Py_TYPE(object)->tp_dealloc == destructor_of_classes) {
        return 0;
    }
    if (!strcmp(Py_TYPE(object)->tp_name, "decimal.Decimal") &&
        Py_TYPE(object)->tp_flags & Py_TPFLAGS_IMMUTABLETYPE) {
        const Decimal *number = (Decimal *)object;
        uint64_t hash = hash_mix(number->flags & DECIMAL_SIGN_AND_SPECIALS, number->exponent);
        return hash_bytes(hash, number->words, number->length * sizeof *number->words);
    }
    return PyComplex_CheckExact(object)
               ? hash_bytes(1, &((PyComplexObject *)object)->cval, sizeof(Py_complex))
               : 0;
}

static int
mix_in_attribute(PyObject *target, void *hash)
{
    PyObject *key, *value;
    if (PyDict_CheckExact(target)) {
        for (Py_ssize_t at = 0; PyDict_Next(target, &at, &key, &value);) {
            *(uint64_t *)hash = hash_mix(hash_mix(*(uint64_t *)hash, (uintptr_t)key), (uintptr_t)value);
        }
    }
    else if (!is_leaf(target)) {
        *(uint64_t *)hash = hash_mix(*(uint64_t *)hash, (uintptr_t)target);
    }
    else {
        *(uint64_t *)hash = hash_mix(*(uint64_t *)hash, hash_of_contents(target, 1));
    }
    return 0;
}

/* An instance of a subclass can replace another only if their attributes are the same too. */
static uint64_t
hash_within(PyObject *object, int depth)
{
    PyTypeObject *type = Py_TYPE(object);
    uint64_t hash = hash_of_contents(object, depth);
    if (hash && type->tp_flags & Py_TPFLAGS_HEAPTYPE && type->tp_traverse) {
        if (!PyTuple_Check(object)) {
            type->tp_traverse(object, mix_in_attribute, &hash);
        }
        else if (instance_dict(object)) {
            mix_in_attribute(instance_dict(object), &hash);
        }
    }
    return hash ? hash_mix(hash, (uintptr_t)type) | 1 : 0;
}

uint64_t
value_hash(PyObject *object)
{
    return hash_within(object, 0);
}

/* ---- The hashes seen so far ---- */

/* A hash's upper half chooses a slot, which keeps its lower half. The table has room for every object. */
static uint32_t *slots;

static size_t
slot_count(void)
{
    return graph.end + (size_t)graph.end / 2;
}

bool
is_first_with_hash(uint64_t hash)
{
    uint32_t mark = (uint32_t)hash ?: 1;
    if (!slots) {
        NEW_ARRAY(slots, slot_count());
    }
    size_t at = (hash >> 32) * slot_count() >> 32;
    while (slots[at] && slots[at] != mark) {
        at = at + 1 < slot_count() ? at + 1 : 0;
    }
    bool is_first = !slots[at];
    slots[at] = mark;
    return is_first;
}

void
forget_hashes(void)
{
    RELEASE_ARRAY(slots, slot_count());
}
