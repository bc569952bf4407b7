/* Measures the memory that is freed together with an object. Nothing here calls __sizeof__, which could run
 * arbitrary code. */
#ifndef APROF_HEAP_SIZES_H
#define APROF_HEAP_SIZES_H

#include "heap/shapes.h"

size_t object_size(PyObject *object);      /* without the pre-header */
size_t ndarray_size(const Ndarray *array); /* the size of the data that the array owns */

/* Visits the blocks that the object owns and that are not objects themselves, such as a list's array. */
void each_storage_block(PyObject *object, void (*each)(const void *block, size_t size));

/* Returns the end of the object's unknown fields: the words after its header that may be pointers which its
 * type does not report. */
HOT PyObject **
unknown_fields_end(PyObject *object)
{
    return (PyObject **)object + known_shape(object)->unknown_words;
}

/* Whether the object may point to blocks that nothing reports: by those fields, or by a module's state. */
HOT bool
has_words(PyObject *object)
{
    return unknown_fields_end(object) > (PyObject **)(object + 1) || shape_of(object) == MODULE_SHAPE;
}

#define EACH_UNKNOWN_FIELD(field, object)                                                               \
    for (PyObject **field = (PyObject **)(object + 1), **end = unknown_fields_end(object); field < end; \
         field++)

#endif
