/* Finds which blocks an object or a block keeps, by reading its words as a conservative collector does.
 *
 * A word can look like a pointer and not be one, as when it is left over from the memory's last use. So a
 * pointer is either firm or doubtful. The best way to a block is by firm pointers from an object, then by firm
 * pointers from a library's globals, and then by any. Only the pointers on a best way count. */
#ifndef APROF_HEAP_NATIVE_REFERENCES_H
#define APROF_HEAP_NATIVE_REFERENCES_H

#include "heap/blocks.h"
#include "heap/references.h"

/* Adds to `objects` the libraries' globals, and each block that they or an object lead to. */
void add_reached_blocks(AddressSet *objects, const WalkRequest *request);

/* Visits the words of those blocks that hold an object's address, the likeliest to be references first. */
void each_word_with_object(void (*each)(void *address, bool may_be_reported));

/* Visits the blocks that an object keeps, or the blocks and the inferred objects that a block does. */
void each_native_reference(PyObject *holder, EachReference each);

#endif
