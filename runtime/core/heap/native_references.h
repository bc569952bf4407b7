/* Finds which blocks an object or a block keeps, by following pointers as a conservative collector does.
 *
 * A way to a block is the better the fewer doubtful pointers it has (see block_pointers.h). Among equals, one
 * from an object beats one from a library's globals, whose tables often list what objects own. Only the
 * pointers on a best way count as references. */
#ifndef APROF_HEAP_NATIVE_REFERENCES_H
#define APROF_HEAP_NATIVE_REFERENCES_H

#include "heap/blocks.h"
#include "heap/shapes.h"

/* Adds to `objects` the libraries' globals, and each block that they or an object lead to. */
void add_reached_blocks(AddressSet *objects, const ObjectsWithWords *roots, const WalkRequest *request);

/* Visits the words of those blocks that hold an object's address, the likeliest to be references first. */
void each_word_with_object(void (*each)(void *address, bool may_be_reported));

/* Visits the blocks that an object keeps, or those that a block does and the objects in its `inferred` words.
 */
void each_native_reference(PyObject *holder, const AddressSet *inferred, EachReference each);

#endif
