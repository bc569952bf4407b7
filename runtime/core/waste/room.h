/* Measures what freeing a block gives back: its size as the allocator rounded it, less any pages that were
 * never written. */
#ifndef APROF_WASTE_ROOM_H
#define APROF_WASTE_ROOM_H

#include "heap/sizes.h"

int64_t room_for_size(size_t size); /* of a block that is not allocated yet */
int64_t room_of_block(const void *block, size_t size);
int64_t room_of_object(PyObject *object); /* with its storage */

/* Visits the object's own block, and then its storage. */
void each_block_of(PyObject *object, void (*each)(const void *block, size_t size));

#endif
