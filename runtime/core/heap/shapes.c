#include "heap/shapes.h"

PyTypeObject BlockType = {PyVarObject_HEAD_INIT(NULL, 0).tp_name = "<block>"};
KnownShape shape_cache[SHAPE_CACHE_SIZE];
destructor destructor_of_classes;

static const struct {
    const char *name;
    Shape shape;
} by_name[] = {
    {"collections.deque", DEQUE_SHAPE},
    {"array.array", ARRAY_SHAPE},
    {"_io.BytesIO", BYTES_IO_SHAPE},
    {"datetime.datetime", DATETIME_SHAPE},
    {"datetime.time", DATETIME_SHAPE},
    {"numpy.ndarray", NDARRAY_SHAPE},
    {"functools._lru_cache_wrapper", CACHE_SHAPE},
    {"functools._lru_list_elem", PLAIN_SHAPE}, /* the cache's wrapper reports a link's contents */
    {"_asyncio.Future", FUTURE_SHAPE},
    {"_thread._local", THREAD_LOCAL_SHAPE},
    {"hamt_bitmap_node", CONTEXT_NODE_SHAPE},
    {"hamt_collision_node", CONTEXT_NODE_SHAPE},
    {"hamt_array_node", CONTEXT_NODE_SHAPE},
    {"hamt", CONTEXT_NODE_SHAPE},
    {"frozendict", DICT_SHAPE},
};

static Shape
own_shape(PyTypeObject *type)
{
    const struct {
        PyTypeObject *type;
        Shape shape;
    } built_in[] = {
        {&PyUnicode_Type, STR_SHAPE},
        {&PyLong_Type, INT_SHAPE},
        {&PyTuple_Type, TUPLE_SHAPE},
        {&PyList_Type, LIST_SHAPE},
        {&PyDict_Type, DICT_SHAPE},
        {&PyODict_Type, ORDERED_DICT_SHAPE},
        {&PySet_Type, SET_SHAPE},
        {&PyFrozenSet_Type, SET_SHAPE},
        {&PyByteArray_Type, BYTEARRAY_SHAPE},
        {&PyType_Type, TYPE_SHAPE},
        {&PyModule_Type, MODULE_SHAPE},
        {&PyCode_Type, CODE_SHAPE},
        {&PyFunction_Type, FUNCTION_SHAPE},
        {&PyFrame_Type, FRAME_SHAPE},
        {&PyGen_Type, GENERATOR_SHAPE},
        {&PyCoro_Type, GENERATOR_SHAPE},
        {&PyAsyncGen_Type, GENERATOR_SHAPE},
        {&PyContext_Type, CONTEXT_NODE_SHAPE},
        {&BlockType, BLOCK_SHAPE},
        {&PyFloat_Type, FLOAT_SHAPE},
        {&PyBytes_Type, PLAIN_SHAPE},
        {&PyCell_Type, PLAIN_SHAPE},
        {&PyMethod_Type, PLAIN_SHAPE},
        {&PyTraceBack_Type, PLAIN_SHAPE},
        /* These have pointers to objects that they do not own, which must not be taken for references. */
        {&PyMemoryView_Type, PLAIN_SHAPE},
        {&_PyWeakref_RefType, PLAIN_SHAPE},
        {&_PyWeakref_ProxyType, PLAIN_SHAPE},
        {&_PyWeakref_CallableProxyType, PLAIN_SHAPE},
    };
    for (size_t i = 0; i < sizeof built_in / sizeof *built_in; i++) {
        if (built_in[i].type == type) {
            return built_in[i].shape;
        }
    }
    /* Match by name only among immutable types. A class statement can give a class any name, but cannot make
     * it immutable. */
    for (size_t i = 0; type->tp_flags & Py_TPFLAGS_IMMUTABLETYPE && i < sizeof by_name / sizeof *by_name;
         i++) {
        if (!strcmp(by_name[i].name, type->tp_name)) {
            return by_name[i].shape;
        }
    }
    return UNKNOWN_SHAPE;
}

/* Such a class has its name's own characters as its tp_name, and the same destructor as every other.
 * nanobind's types pass the first test, and a C type with no destructor the second. */
static bool
is_from_class_statement(PyTypeObject *type)
{
    PyObject *name = type->tp_flags & Py_TPFLAGS_HEAPTYPE ? ((PyHeapTypeObject *)type)->ht_name : NULL;
    return name && PyUnicode_IS_COMPACT_ASCII(name) && type->tp_name == PyUnicode_DATA(name) &&
           type->tp_dealloc == destructor_of_classes;
}

/* A class statement adds only fields that tp_traverse reports. */
KnownShape
shape_found(PyTypeObject *type)
{
    KnownShape known = {type, UNKNOWN_SHAPE, 0};
    for (PyTypeObject *base = type; base && known.shape == UNKNOWN_SHAPE; base = base->tp_base) {
        known.shape = own_shape(base);
    }
    while (type->tp_base && is_from_class_statement(type)) {
        type = type->tp_base;
    }
    bool has_unknown_fields = known.shape == UNKNOWN_SHAPE || known.shape == FUTURE_SHAPE;
    known.unknown_words = has_unknown_fields ? type->tp_basicsize / sizeof(PyObject *) : 0;
    return known;
}
