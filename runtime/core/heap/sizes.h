/* The blocks of memory that go when an object does. Nothing here calls __sizeof__, which may be anyone's
 * code. */
#ifndef APROF_HEAP_SIZES_H
#define APROF_HEAP_SIZES_H

#include "heap/shapes.h"

size_t object_size(PyObject *object);      /* without the pre-header */
size_t ndarray_size(const Ndarray *array); /* of the data that it owns */

/* The blocks that are not objects, such as a list's array. */
void each_storage_block(PyObject *object, void (*each)(const void *block, size_t size));

/* The end of the words after the object's header that may be pointers which its type does not report. */
HOT PyObject **
unknown_fields_end(PyObject *object)
{
    Shape shape = shape_of(object);
    size_t size = shape == UNKNOWN_SHAPE || shape == FUTURE_SHAPE ? Py_TYPE(object)->tp_basicsize : 0;
    return (PyObject **)object + size / sizeof(PyObject *);
}

#define EACH_UNKNOWN_FIELD(field, object)                                                               \
    for (PyObject **field = (PyObject **)(object + 1), **end = unknown_fields_end(object); field < end; \
         field++)

#endif
