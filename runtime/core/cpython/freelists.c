#include "cpython/freelists.h"
#include "cpython/interpreter.h"

/* Tests the struct layout: a float or tuple that was just freed must be at the head of its free list. */
bool
freelists_are_where_expected(void)
{
    void *number = PyFloat_FromDouble(0.5);
    Py_XDECREF(number);
    void *tuple = PyTuple_Pack(3, Py_None, Py_None, Py_None);
    Py_XDECREF(tuple);
    if (!number || !tuple) {
        PyErr_Clear();
    }
    return number && tuple && (void *)FLOAT_FREELIST_HEAD(interpreter.main) == number &&
           (void *)TUPLE_FREELIST_HEAD(interpreter.main, 2) == tuple;
}

void
freelists_drain_dict_keys(void (*free_block)(void *block))
{
    while (dict_keys_await_reuse(interpreter.main)) {
        free_block(take_waiting_dict_keys(interpreter.main));
    }
}

#if FREELISTS_ARE_UNIFORM

static struct _Py_freelists set_aside;

void
freelists_close(void)
{
    set_aside = FREELISTS(interpreter.main);
    struct _Py_freelist *lists = (struct _Py_freelist *)&FREELISTS(interpreter.main);
    for (size_t i = 0; i < sizeof set_aside / sizeof *lists; i++) {
        lists[i] = (struct _Py_freelist){NULL, -1};
    }
}

void
freelists_reopen(void)
{
    FREELISTS(interpreter.main) = set_aside;
}

void
freelists_close_after_collection(void)
{
}

#else

static bool closed;

static void
freelists_drain(void)
{
    PyInterpreterState *interp = interpreter.main;
#define DRAIN(items, count, release) \
    while ((count) > 0) {            \
        release((items)[--(count)]); \
    }
    ARRAY_FREELISTS(DRAIN, interp)
    while (CONTEXT_FREELIST_COUNT(interp) > 0) {
        PyContext *context = CONTEXT_FREELIST_HEAD(interp);
        CONTEXT_FREELIST_HEAD(interp) = (PyContext *)context->ctx_weakreflist;
        CONTEXT_FREELIST_COUNT(interp)--;
        PyObject_GC_Del(context);
    }
    PySliceObject *slice = SLICE_CACHE(interp);
    if (slice) {
        SLICE_CACHE(interp) = NULL;
        PyObject_GC_Del(slice);
    }
}

/* Wraps a type's deallocator so that the free list is emptied after each call. CPython's deallocators
 * defer deep recursion (the "trashcan") only while they are the type's tp_dealloc, so the wrappers must do
 * it themselves: otherwise freeing a deeply nested list would overflow the C stack. */
#define DEFINE_WRAPPER(name, type)                               \
    static destructor original_##name##_dealloc;                 \
    static void draining_##name##_dealloc(PyObject *object)      \
    {                                                            \
        if (&type == &PyList_Type || &type == &PyDict_Type) {    \
            PyObject_GC_UnTrack(object);                         \
            Py_TRASHCAN_BEGIN(object, draining_##name##_dealloc) \
            original_##name##_dealloc(object);                   \
            Py_TRASHCAN_END                                      \
        }                                                        \
        else {                                                   \
            original_##name##_dealloc(object);                   \
        }                                                        \
        if (closed && holds_main_gil()) {                        \
            freelists_drain();                                   \
        }                                                        \
    }
#pragma GCC diagnostic ignored "-Wtautological-compare"
UNCLOSABLE_TYPES(DEFINE_WRAPPER)

static void
set_linked_counts(int count)
{
    FLOAT_FREELIST_COUNT(interpreter.main) = count;
    for (int i = 0; i < PyTuple_NFREELISTS; i++) {
        TUPLE_FREELIST_COUNT(interpreter.main, i) = count;
    }
}

static void
set_array_counts(int value)
{
#define SET_COUNT(items, count, release) (count) = value;
    if (ARRAY_FREELISTS_CAN_CLOSE) {
        ARRAY_FREELISTS(SET_COUNT, interpreter.main)
    }
}

/* A full collection empties the linked free lists and resets their counts, which reopens them. This closes
 * them again. */
void
freelists_close_after_collection(void)
{
    PyInterpreterState *interp = interpreter.main;
    for (PyFloatObject *number; (number = FLOAT_FREELIST_HEAD(interp));) {
        FLOAT_FREELIST_HEAD(interp) = (PyFloatObject *)Py_TYPE(number);
        PyObject_Free(number);
    }
    for (int i = 0; i < PyTuple_NFREELISTS; i++) {
        for (PyTupleObject *tuple; (tuple = TUPLE_FREELIST_HEAD(interp, i));) {
            TUPLE_FREELIST_HEAD(interp, i) = (PyTupleObject *)tuple->ob_item[0];
            PyObject_GC_Del(tuple);
        }
    }
    set_linked_counts(FREELIST_CLOSED);
    freelists_drain();
    set_array_counts(FREELIST_CLOSED);
}

void
freelists_close(void)
{
#define WRAP(name, type)                         \
    original_##name##_dealloc = type.tp_dealloc; \
    type.tp_dealloc = draining_##name##_dealloc;
    UNCLOSABLE_TYPES(WRAP)
    closed = true;
    freelists_close_after_collection();
}

void
freelists_reopen(void)
{
    freelists_close_after_collection(); /* in case a collection is under way */
#define UNWRAP(name, type) type.tp_dealloc = original_##name##_dealloc;
    UNCLOSABLE_TYPES(UNWRAP)
    closed = false;
    set_linked_counts(0);
    set_array_counts(0);
}

#endif
