/* The differences between CPython versions that only walks and searches of the heap depend on. */
#ifndef APROF_CPYTHON_COMPAT_HEAP_H
#define APROF_CPYTHON_COMPAT_HEAP_H

#include "cpython/compat.h"
#include "internal/pycore_moduleobject.h"

typedef void (*EachObject)(PyObject *object);

/* ---- What the interpreter holds ---- */

enum { COLLECTOR_LISTS = 4 };

/* The heads of the circular lists of tracked objects: the youngest first, and the frozen ones last. */
static inline void
collector_lists(PyInterpreterState *interp, PyGC_Head *heads[COLLECTOR_LISTS])
{
#if COLLECTOR_IS_INCREMENTAL
    heads[0] = &interp->gc.young.head;
    heads[1] = &interp->gc.old[1].head;
    heads[2] = &interp->gc.old[0].head;
#else
    for (int i = 0; i < NUM_GENERATIONS; i++) {
        heads[i] = &interp->gc.generations[i].head;
    }
#endif
    heads[COLLECTOR_LISTS - 1] = &interp->gc.permanent_generation.head;
}

static inline void
each_object_in_lists(PyInterpreterState *interp, int oldest, int youngest, EachObject each)
{
    PyGC_Head *heads[COLLECTOR_LISTS];
    collector_lists(interp, heads);
    for (int i = oldest; i >= youngest; i--) {
        for (PyGC_Head *at = _PyGCHead_NEXT(heads[i]); at != heads[i]; at = _PyGCHead_NEXT(at)) {
            each((PyObject *)(at + 1));
        }
    }
}

/* These visit the objects that the collector tracks, roughly the oldest first. */
#define each_tracked_object(interp, each) each_object_in_lists(interp, COLLECTOR_LISTS - 1, 0, each)
#define each_unfrozen_object(interp, each) each_object_in_lists(interp, COLLECTOR_LISTS - 2, 0, each)
#define each_frozen_object(interp, each) \
    each_object_in_lists(interp, COLLECTOR_LISTS - 1, COLLECTOR_LISTS - 1, each)

/* Returns the dict of interned strings, whose references to those strings are not in their reference counts.
 * In 3.11 that dict is private and untracked, so this returns NULL. */
static inline PyObject *
interned_strings(PyInterpreterState *interp)
{
#if PY312
    return interp->cached_objects.interned_strings;
#else
    (void)interp;
    return NULL;
#endif
}

static inline struct type_cache *
attribute_cache(PyInterpreterState *interp)
{
#if PY312
    return &interp->types.type_cache;
#else
    return &interp->type_cache;
#endif
}

/* Visits the functions and arguments that are registered with atexit. `each` may be given NULL. */
static inline void
each_exit_handler_part(PyInterpreterState *interp, EachObject each)
{
#if PY314
    each(interp->atexit.callbacks);
#else
    for (int i = 0; i < interp->atexit.ncallbacks; i++) {
        if (interp->atexit.callbacks[i]) {
            each(interp->atexit.callbacks[i]->func);
            each(interp->atexit.callbacks[i]->args);
            each(interp->atexit.callbacks[i]->kwargs);
        }
    }
#endif
}

/* Visits the search functions that were given to codecs.register(), what they found, and the error handlers.
 */
static inline void
each_codec_table(PyInterpreterState *interp, EachObject each)
{
#if PY313
    each(interp->codecs.search_path), each(interp->codecs.search_cache), each(interp->codecs.error_registry);
#else
    each(interp->codec_search_path), each(interp->codec_search_cache), each(interp->codec_error_registry);
#endif
}

/* ---- Frames ---- */

/* The number of the frame's slots (locals, then the value stack) that are in use, or -1 if that is unknown.
 * Before 3.14 it is known only while the frame is suspended or is calling Python code directly. */
static inline int
frame_slots_in_use(Frame *frame)
{
#if PY314
    return frame->stackpointer ? (int)(frame->stackpointer - frame->localsplus) : -1;
#else
    return Py_MAX(frame->stacktop, -1);
#endif
}

/* Returns the object in a slot if the slot owns a reference to it, and otherwise NULL. */
static inline PyObject *
frame_slot(Frame *frame, int index)
{
#if PY314
    _PyStackRef slot = frame->localsplus[index];
    bool is_counted =
        !PyStackRef_IsNull(slot) && !PyStackRef_IsTaggedInt(slot) && PyStackRef_RefcountOnObject(slot);
    return is_counted ? PyStackRef_AsPyObjectBorrow(slot) : NULL;
#else
    return frame->localsplus[index];
#endif
}

static inline Frame *
generator_frame(PyObject *generator)
{
    return (Frame *)&((PyGenObject *)generator)->gi_iframe;
}

static inline bool
generator_is_running(PyObject *generator)
{
    return ((PyGenObject *)generator)->gi_frame_state == FRAME_EXECUTING;
}

/* ---- References that tp_traverse leaves out. `each` may be given NULL ---- */

static inline void
each_part_of_code(PyCodeObject *code, EachObject each)
{
    PyObject *parts[] = {
        code->co_consts,          code->co_names,    code->co_exceptiontable, code->co_localsplusnames,
        code->co_localspluskinds, code->co_filename, code->co_name,           code->co_qualname,
        code->co_linetable};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        each(parts[i]);
    }
#if PY312
    if (code->_co_cached) {
        each(code->_co_cached->_co_code);
        each(code->_co_cached->_co_varnames);
        each(code->_co_cached->_co_cellvars);
        each(code->_co_cached->_co_freevars);
    }
#else
    each(code->_co_code);
#endif
}

/* Returns tp_subclasses if it is an object. From 3.12 the built-in types store an index in that field
 * instead. */
static inline PyObject *
type_subclasses(PyTypeObject *type)
{
#if PY312
    return type->tp_flags & _Py_TPFLAGS_STATIC_BUILTIN ? NULL : type->tp_subclasses;
#else
    return type->tp_subclasses;
#endif
}

/* Returns where a type's dict of weak references to its subclasses is stored. From 3.12 the interpreter
 * stores that dict itself for its static types. A few of those, such as datetime's, are in a table that this
 * function does not know, and for them it returns NULL. */
static inline PyObject **
subclasses_slot(PyInterpreterState *interp, PyTypeObject *type)
{
#if PY312
    if (type->tp_flags & _Py_TPFLAGS_STATIC_BUILTIN) {
#if PY313
#define STATES interp->types.builtins.initialized
#else
#define STATES interp->types.builtins
#endif
        size_t index = (size_t)type->tp_subclasses - 1;
        return index < Py_ARRAY_LENGTH(STATES) && STATES[index].type == type ? &STATES[index].tp_subclasses
                                                                             : NULL;
#undef STATES
    }
#endif
    (void)interp;
    return (PyObject **)&type->tp_subclasses;
}

/* From 3.15 a bytearray's contents are a bytes object. */
#define BYTEARRAY_HAS_BYTES PY315

/* ---- pymalloc ---- */

enum { PYMALLOC_POOL_SIZE = 16 << 10, PYMALLOC_LARGEST = 512, PYMALLOC_STEP = 16 };

/* A copy of obmalloc's `struct pool_header`, which 3.11 keeps private. */
typedef struct {
    unsigned used_blocks;
    void *free_block, *next_pool, *previous_pool;
    unsigned arena_index, size_class, next_offset, last_offset;
} PoolHeader;

static inline int64_t
pool_block_size(const PoolHeader *pool)
{
    return (pool->size_class + INT64_C(1)) * PYMALLOC_STEP;
}

/* Whether the fields agree with each other, as other memory is most unlikely to. */
static inline bool
pool_header_is_valid(const PoolHeader *pool)
{
    int64_t size = pool_block_size(pool);
    return size <= PYMALLOC_LARGEST && pool->last_offset == PYMALLOC_POOL_SIZE - size &&
           pool->used_blocks * size <= PYMALLOC_POOL_SIZE;
}

/* ---- Sizes ---- */

static inline size_t
int_digits(PyObject *number)
{
#if PY312
    return ((PyLongObject *)number)->long_value.lv_tag >> _PyLong_NON_SIZE_BITS;
#else
    return Py_ABS(Py_SIZE(number));
#endif
}

static inline const digit *
int_digit_array(PyObject *number)
{
#if PY312
    return ((PyLongObject *)number)->long_value.ob_digit;
#else
    return ((PyLongObject *)number)->ob_digit;
#endif
}

static inline bool
int_is_negative(PyObject *number)
{
#if PY312
    return (((PyLongObject *)number)->long_value.lv_tag & _PyLong_SIGN_MASK) == 2;
#else
    return Py_SIZE(number) < 0;
#endif
}

/* The size of the separate block that holds `values`, or 0 if they are embedded in an instance. Before 3.13
 * the block's capacity is not stored, so the class's shared keys give a lower bound. */
static inline size_t
values_block_size(PyDictValues *values, PyDictKeysObject *keys)
{
#if PY313
    (void)keys;
    return values->embedded ? 0 : _Py_SIZE_ROUND_UP(values->capacity, 8) + 8 * (values->capacity + 1u);
#else
    return ((uint8_t *)values)[-1] + 8 * (keys->dk_nentries + keys->dk_usable);
#endif
}

static inline size_t
inline_values_size(PyObject *object)
{
#if PY313
    size_t capacity = has_inline_values(Py_TYPE(object)) ? _PyObject_InlineValues(object)->capacity : 0;
    return capacity ? _Py_SIZE_ROUND_UP(capacity, 8) + 8 * (capacity + 1) : 0;
#else
    (void)object;
    return 0;
#endif
}

#endif
