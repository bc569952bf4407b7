/* Classifies types by what the walk must know about their instances beyond tp_traverse.
 *
 * The structs here copy the first fields of structs that no public header declares. Tests check each against
 * a real instance, on every supported Python. */
#ifndef APROF_HEAP_SHAPES_H
#define APROF_HEAP_SHAPES_H

#include "cpython/compat_heap.h"
#include "heap/scratch.h"

typedef enum {
    UNKNOWN_SHAPE, /* may have fields with references and buffers that nothing reports */
    PLAIN_SHAPE,   /* tp_traverse reports everything */
    STR_SHAPE,
    INT_SHAPE,
    FLOAT_SHAPE,
    TUPLE_SHAPE,
    LIST_SHAPE,
    DICT_SHAPE,
    SET_SHAPE,
    BYTEARRAY_SHAPE,
    TYPE_SHAPE,
    MODULE_SHAPE,
    CODE_SHAPE,
    FUNCTION_SHAPE,
    FRAME_SHAPE,
    GENERATOR_SHAPE,
    ORDERED_DICT_SHAPE,
    DEQUE_SHAPE,
    ARRAY_SHAPE,
    BYTES_IO_SHAPE,
    DATETIME_SHAPE,
    NDARRAY_SHAPE,
    CACHE_SHAPE,
    FUTURE_SHAPE,
    THREAD_LOCAL_SHAPE,
    CONTEXT_NODE_SHAPE,
    BLOCK_SHAPE, /* see blocks.h */
} Shape;

typedef struct {
    PyTypeObject *type;
    Shape shape;            /* that of the nearest base class with a known shape */
    uint32_t unknown_words; /* how far an instance's unknown fields reach: see sizes.h */
} KnownShape;

/* A direct-mapped cache by type. A collision costs only another search of the type's bases. */
enum { SHAPE_CACHE_SIZE = 1024 };
EXTERN KnownShape shape_cache[SHAPE_CACHE_SIZE];

EXTERN PyTypeObject BlockType;           /* see blocks.h */
EXTERN destructor destructor_of_classes; /* the tp_dealloc that a class statement gives */

KnownShape shape_found(PyTypeObject *type);

HOT const KnownShape *
known_shape(PyObject *object)
{
    KnownShape *known = &shape_cache[((uintptr_t)Py_TYPE(object) >> 4) % SHAPE_CACHE_SIZE];
    if (UNLIKELY(known->type != Py_TYPE(object))) {
        *known = shape_found(Py_TYPE(object));
    }
    return known;
}

HOT Shape
shape_of(PyObject *object)
{
    return known_shape(object)->shape;
}

/* Returns the object's type or its nearest base that is implemented in C, as opposed to by a class
 * statement. */
static inline PyTypeObject *
type_in_c(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    while (!(type->tp_flags & Py_TPFLAGS_IMMUTABLETYPE)) {
        type = type->tp_base;
    }
    return type;
}

/* Whether the object is of one of the common types that hold no references. */
HOT bool
is_leaf(PyObject *object)
{
    PyTypeObject *type = Py_TYPE(object);
    return type == &PyUnicode_Type || type == &PyLong_Type || type == &PyFloat_Type || type == &PyBytes_Type;
}

/* If the holder is a dict, `key` is the target's key, or AS_KEY if the target is itself a key. Otherwise
 * `key` is NULL. */
typedef void (*EachReference)(PyObject *target, PyObject *key);
#define AS_KEY ((PyObject *)1)

typedef struct OrderedNode {
    PyObject *key;
    Py_hash_t hash;
    struct OrderedNode *next, *previous;
} OrderedNode;

typedef struct {
    PyDictObject dict;
    OrderedNode *first, *last, **index;
    Py_ssize_t index_size;
} OrderedDict;

typedef struct DequeBlock {
    struct DequeBlock *left;
    PyObject *items[64];
    struct DequeBlock *right;
} DequeBlock;

typedef struct {
    PyObject_VAR_HEAD DequeBlock *left, *right;
    Py_ssize_t left_index, right_index;
    size_t state;
    Py_ssize_t max_length, spare_count;
    DequeBlock *spares[];
} Deque;

typedef struct {
    PyObject_HEAD
    PyObject *contents;
} BytesIO;

typedef struct {
    PyObject_HEAD
    Py_hash_t hash;
    char has_zone;
} DateOrTime;

typedef struct {
    PyObject_HEAD
    PyTypeObject *scalar_type;
    char kind;
} DataType;

enum { NDARRAY_OWNS_DATA = 4 };

typedef struct {
    PyObject_HEAD
    char *data;
    int dimensions;
    Py_ssize_t *lengths, *strides;
    PyObject *base;
    DataType *data_type;
    int flags;
} Ndarray;

/* A link in the circular list of a functools.lru_cache. The wrapper object itself begins with the list's
 * head. An unbounded cache has an empty list. */
typedef struct CacheLink {
    PyObject_HEAD
    struct CacheLink *previous, *next;
} CacheLink;

typedef struct {
    PyObject_HEAD
    PyObject *loop, *first_callback, *first_context, *callbacks, *exception, *traceback, *result;
} Future;

#endif
