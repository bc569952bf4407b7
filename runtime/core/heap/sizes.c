#include "heap/sizes.h"

typedef void (*EachBlock)(const void *block, size_t size);

static size_t
frame_slots_size(PyCodeObject *code)
{
    return code ? sizeof(PyObject *) * (code->co_nlocalsplus + code->co_stacksize) : 0;
}

static size_t
characters_size(PyObject *text)
{
    return (((PyASCIIObject *)text)->length + 1) * ((PyASCIIObject *)text)->state.kind;
}

size_t
object_size(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    size_t basic = type->tp_basicsize;
    int references;
    switch (shape_of(object)) {
    case STR_SHAPE:
        if (!PyUnicode_IS_COMPACT(object)) {
            return basic;
        }
        basic = PyUnicode_IS_ASCII(object) ? sizeof(PyASCIIObject) : sizeof(PyCompactUnicodeObject);
        return basic + characters_size(object);
    case INT_SHAPE:
        return basic + sizeof(digit) * Py_MAX(int_digits(object), 1);
    case TYPE_SHAPE:
        if (!(((PyTypeObject *)object)->tp_flags & Py_TPFLAGS_HEAPTYPE)) {
            return sizeof(PyTypeObject);
        }
        return basic + type->tp_itemsize * (Py_SIZE(object) + 1);
    case FRAME_SHAPE:
        return sizeof(PyFrameObject) + sizeof(Frame) - 2 * sizeof(PyObject *) +
               frame_slots_size(frame_code(((PyFrameObject *)object)->f_frame));
    case GENERATOR_SHAPE:
        return basic + frame_slots_size(generator_code((PyGenObject *)object, &references));
    case DATETIME_SHAPE: /* without a tzinfo that field is not allocated, except in subclasses */
        return basic - (((DateOrTime *)object)->has_zone || PyType_IS_GC(type) ? 0 : sizeof(PyObject *));
    default:
        return basic + (type->tp_itemsize ? type->tp_itemsize * Py_ABS(Py_SIZE(object)) : 0) +
               inline_values_size(object);
    }
}

size_t
ndarray_size(const Ndarray *array)
{
    /* Data that an array owns has no gaps, so the dimension with the longest stride spans all of it. */
    size_t size = sizeof(PyObject *);
    for (int i = 0; i < array->dimensions; i++) {
        if (!array->lengths[i]) {
            return 0;
        }
        if (array->lengths[i] > 1 || array->dimensions == 1) {
            size = Py_MAX(size, (size_t)(array->lengths[i] * Py_ABS(array->strides[i])));
        }
    }
    return array->flags & NDARRAY_OWNS_DATA ? size : 0;
}

static void
keys_block(PyDictKeysObject *keys, EachBlock each)
{
    size_t entries = ((size_t)2 << keys->dk_log2_size) / 3;
    size_t entry_size = DK_IS_UNICODE(keys) ? sizeof(PyDictUnicodeEntry) : sizeof(PyDictKeyEntry);
    each(keys, sizeof *keys + ((size_t)1 << keys->dk_log2_index_bytes) + entries * entry_size);
}

static void
dict_blocks(PyDictObject *dict, EachBlock each)
{
    if (dict->ma_values) {
        if (values_block_size(dict->ma_values, dict->ma_keys)) {
            each(values_block(dict->ma_values), values_block_size(dict->ma_values, dict->ma_keys));
        }
    }
    else if (dict->ma_keys->dk_refcnt == 1 && dict->ma_keys->dk_log2_size) { /* empty dicts share one table */
        keys_block(dict->ma_keys, each);
    }
}

static void
str_blocks(PyObject *text, EachBlock each)
{
    if (!PyUnicode_IS_COMPACT(text)) {
        each(((PyUnicodeObject *)text)->data.any, characters_size(text));
    }
    if (!((PyASCIIObject *)text)->state.ascii) {
        each(((PyCompactUnicodeObject *)text)->utf8, ((PyCompactUnicodeObject *)text)->utf8_length + 1);
    }
}

static void
deque_blocks(Deque *deque, EachBlock each)
{
    for (DequeBlock *block = deque->left; block; block = block == deque->right ? NULL : block->right) {
        each(block, sizeof *block);
    }
    for (Py_ssize_t i = 0; i < deque->spare_count; i++) {
        each(deque->spares[i], sizeof(DequeBlock));
    }
}

static void
array_block(PyObject *array, EachBlock each)
{
    /* Getting the buffer increments the array's count of exports, but only in the walker's copy of the
     * process. */
    Py_buffer view;
    PyTypeObject *type = type_in_c(array); /* a subclass may have a __buffer__ */
    if (Py_SIZE(array) && type->tp_as_buffer->bf_getbuffer(array, &view, PyBUF_SIMPLE) == 0) {
        Py_DECREF(view.obj);
        each(view.buf, view.len);
    }
}

void
each_storage_block(PyObject *object, EachBlock each)
{
    PyDictKeysObject *keys;
    switch (shape_of(object)) {
    case STR_SHAPE:
        str_blocks(object, each);
        break;
    case LIST_SHAPE:
        each(((PyListObject *)object)->ob_item,
             sizeof object * Py_MAX(((PyListObject *)object)->allocated, 0));
        break;
    case ORDERED_DICT_SHAPE:
        each(((OrderedDict *)object)->index, sizeof object * ((OrderedDict *)object)->index_size);
        for (OrderedNode *node = ((OrderedDict *)object)->first; node; node = node->next) {
            each(node, sizeof *node);
        }
        __attribute__((fallthrough));
    case DICT_SHAPE:
        dict_blocks((PyDictObject *)object, each);
        break;
    case SET_SHAPE:
        if (((PySetObject *)object)->table != ((PySetObject *)object)->smalltable) {
            each(((PySetObject *)object)->table, sizeof(setentry) * (((PySetObject *)object)->mask + 1));
        }
        break;
    case BYTEARRAY_SHAPE:
        if (!BYTEARRAY_HAS_BYTES) {
            each(bytearray_block(object), ((PyByteArrayObject *)object)->ob_alloc);
        }
        break;
    case TYPE_SHAPE:
        if (((PyTypeObject *)object)->tp_flags & Py_TPFLAGS_HEAPTYPE &&
            (keys = ((PyHeapTypeObject *)object)->ht_cached_keys)) {
            keys_block(keys, each);
        }
        break;
    case DEQUE_SHAPE:
        deque_blocks((Deque *)object, each);
        break;
    case ARRAY_SHAPE:
        array_block(object, each);
        break;
    case NDARRAY_SHAPE:
        if (ndarray_size((Ndarray *)object)) {
            each(((Ndarray *)object)->data, ndarray_size((Ndarray *)object));
        }
        break;
    default:
        break;
    }
    if (instance_values_block(object)) {
        keys = ((PyHeapTypeObject *)Py_TYPE(object))->ht_cached_keys;
        each(instance_values_block(object), values_block_size(instance_values(object), keys));
    }
}
