/* An item is a mask of the fields that differ from the previous item's, then a code for each of those. An
 * even code is twice a number, and an odd one stands for an entry in the list of objects. Masks and codes are
 * written seven bits to a byte, lowest first, with the top bit set if more follow. */
#include "readout/packed.h"
#include "base/schema.h"

enum { MAX_CODE_BYTES = 10, SHARED_NUMBERS = 4093 };

typedef struct {
    PyObject ob_base;
    PyTypeObject *item_type;
    Py_ssize_t field_count, item_count;
    PyObject *bytes, *objects;
} Packed;

typedef struct {
    PyObject ob_base;
    Packed *packed;
    Py_ssize_t offset;
    uint64_t codes[MAX_PACKED_FIELDS];
    /* Sizes repeat, and a row that had its own object for each would be half as large again. */
    PyObject *numbers[SHARED_NUMBERS];
} Unpacker;

static PyTypeObject *packed_type, *unpacker_type;

static uint8_t *
write_code(uint8_t *at, uint64_t code)
{
    for (; code > 127; code >>= 7) {
        *at++ = (code & 127) | 128;
    }
    *at++ = code;
    return at;
}

static uint64_t
read_code(const uint8_t **at)
{
    uint64_t code = 0;
    for (int shift = 0;; shift += 7) {
        uint8_t byte = *(*at)++;
        code |= (uint64_t)(byte & 127) << shift;
        if (byte < 128) {
            return code;
        }
    }
}

/* ---- Packing ---- */

Packer
packer_begin(PyTypeObject *item_type)
{
    PyObject *objects = PyList_New(0);
    return (Packer){
        .item_type = item_type,
        .objects = objects,
        .bytes = objects ? PyByteArray_FromStringAndSize(NULL, 0) : NULL,
    };
}

static bool
find_code(Packer *packer, PyObject *value, uint64_t *code)
{
    int overflow;
    long long number = PyLong_CheckExact(value) ? PyLong_AsLongLongAndOverflow(value, &overflow) : -1;
    *code = number >= 0 ? (uint64_t)number << 1 : map_get(&packer->object_codes, (uint64_t)value);
    if (number >= 0 || *code) {
        return true;
    }
    *code = (uint64_t)PyList_GET_SIZE(packer->objects) << 1 | 1;
    map_put(&packer->object_codes, (uint64_t)value, *code);
    return PyList_Append(packer->objects, value) == 0;
}

static bool
pack(Packer *packer, PyObject *item)
{
    ASSERT(Py_TYPE(item) == packer->item_type && Py_SIZE(item) <= MAX_PACKED_FIELDS);
    uint8_t mask[MAX_CODE_BYTES], codes[MAX_PACKED_FIELDS * MAX_CODE_BYTES], *end = codes;
    uint64_t changed = 0, code;
    packer->field_count = Py_SIZE(item);
    for (Py_ssize_t i = 0; i < packer->field_count; i++) {
        if (!find_code(packer, PyStructSequence_GET_ITEM(item, i), &code)) {
            return false;
        }
        if (code != packer->previous[i]) {
            changed |= (uint64_t)1 << i;
            end = write_code(end, packer->previous[i] = code);
        }
    }
    Py_ssize_t used = PyByteArray_GET_SIZE(packer->bytes), mask_size = write_code(mask, changed) - mask;
    if (PyByteArray_Resize(packer->bytes, used + mask_size + (end - codes)) < 0) {
        return false;
    }
    memcpy(PyByteArray_AS_STRING(packer->bytes) + used, mask, mask_size);
    memcpy(PyByteArray_AS_STRING(packer->bytes) + used + mask_size, codes, end - codes);
    packer->item_count++;
    return true;
}

void
packer_add(Packer *packer, PyObject *item)
{
    if (!item || !packer->bytes || !pack(packer, item)) {
        Py_CLEAR(packer->bytes);
    }
    Py_XDECREF(item);
}

PyObject *
packer_end(Packer *packer)
{
    Packed *packed = packer->bytes ? (Packed *)PyType_GenericAlloc(packed_type, 0) : NULL;
    if (packed) {
        packed->item_type = packer->item_type;
        packed->field_count = packer->field_count;
        packed->item_count = packer->item_count;
        packed->bytes = Py_NewRef(packer->bytes);
        packed->objects = Py_NewRef(packer->objects);
    }
    Py_CLEAR(packer->bytes);
    Py_CLEAR(packer->objects);
    map_clear(&packer->object_codes);
    return (PyObject *)packed;
}

/* ---- Unpacking ---- */

static PyObject *
value_of(Unpacker *unpacker, uint64_t code)
{
    if (code & 1) {
        return Py_NewRef(PyList_GET_ITEM(unpacker->packed->objects, code >> 1));
    }
    long long number = code >> 1;
    PyObject **shared = &unpacker->numbers[number % SHARED_NUMBERS];
    if (!*shared || PyLong_AsLongLong(*shared) != number) {
        Py_XSETREF(*shared, PyLong_FromLongLong(number));
    }
    return Py_XNewRef(*shared);
}

static PyObject *
unpacker_next(Unpacker *unpacker)
{
    Packed *packed = unpacker->packed;
    /* The struct comes first, because making it can start a collection, and so run any code. */
    PyObject *item = PyStructSequence_New(packed->item_type);
    if (!item || unpacker->offset == PyByteArray_GET_SIZE(packed->bytes)) {
        Py_XDECREF(item);
        return NULL;
    }
    const uint8_t *start = (uint8_t *)PyByteArray_AS_STRING(packed->bytes), *at = start + unpacker->offset;
    uint64_t changed = read_code(&at);
    for (Py_ssize_t i = 0; i < packed->field_count; i++) {
        unpacker->codes[i] = changed >> i & 1 ? read_code(&at) : unpacker->codes[i];
    }
    unpacker->offset = at - start;
    for (Py_ssize_t i = 0; item && i < packed->field_count; i++) {
        PyObject *value = value_of(unpacker, unpacker->codes[i]);
        PyStructSequence_SET_ITEM(item, i, value);
        if (!value) {
            Py_CLEAR(item);
        }
    }
    return item;
}

static PyObject *
packed_iter(Packed *packed)
{
    Unpacker *unpacker = (Unpacker *)PyType_GenericAlloc(unpacker_type, 0);
    if (unpacker) {
        unpacker->packed = (Packed *)Py_NewRef(packed);
    }
    return (PyObject *)unpacker;
}

static Py_ssize_t
packed_length(Packed *packed)
{
    return packed->item_count;
}

/* ---- The two types. What they refer to can be in no cycle, so the collector need not know them. ---- */

static void
free_instance(void *object)
{
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    type->tp_free(object);
    Py_DECREF(type);
}

static void
packed_dealloc(Packed *packed)
{
    Py_DECREF(packed->bytes);
    Py_DECREF(packed->objects);
    free_instance(packed);
}

static void
unpacker_dealloc(Unpacker *unpacker)
{
    for (int i = 0; i < SHARED_NUMBERS; i++) {
        Py_XDECREF(unpacker->numbers[i]);
    }
    Py_DECREF(unpacker->packed);
    free_instance(unpacker);
}

static bool
make_type(PyTypeObject **type, const char *name, int size, PyType_Slot *slots)
{
    PyType_Spec spec = {name, size, 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
    *type = *type ? *type : (PyTypeObject *)PyType_FromSpec(&spec);
    return *type != NULL;
}

int
packed_prepare(void)
{
    PyType_Slot packed[] = {
        {Py_tp_iter, packed_iter}, {Py_sq_length, packed_length}, {Py_tp_dealloc, packed_dealloc}, {0}};
    PyType_Slot unpacker[] = {{Py_tp_iter, PyObject_SelfIter},
                              {Py_tp_iternext, unpacker_next},
                              {Py_tp_dealloc, unpacker_dealloc},
                              {0}};
    bool ready = make_type(&packed_type, MODULE_NAME ".Packed", sizeof(Packed), packed) &&
                 make_type(&unpacker_type, MODULE_NAME ".Unpacker", sizeof(Unpacker), unpacker);
    return ready ? 0 : -1;
}
