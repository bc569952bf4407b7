/* Tells which type, if any, a block is an instance of. It never follows a pointer that it has
 * not found in its own set of live types, and holds no reference to them. */
#ifndef APROF_LEDGER_TYPES_H
#define APROF_LEDGER_TYPES_H

#include "ledger/block_index.h"

/* The type pointer is this word of a block, after a pre-header of 0, 16 or 32 bytes. */
enum { FIRST_TYPE_WORD = 1 };

/* Recycled memory still holds the header of the last object there, which would be taken for the new
 * block's. This zeroes each word that could hold a type. */
HOT void
erase_type_words(void *block, size_t size)
{
    uintptr_t *words = block;
    words[1] = 0;
    words[1 + 2 * (size >= 32)] = 0; /* no branch, since sizes are hard to predict */
    words[1 + 4 * (size >= 48)] = 0;
}

int types_begin(void);
void types_clear(void);
void type_learn(PyTypeObject *type);
bool type_forget(PyTypeObject *type); /* true if it had instances in the ledger */

/* For the call tracer, since some Pythons make some calls without its frame hook. */
void types_forbid_inlined_calls(bool forbid);
void getitem_forbid_inlining(PyFunctionObject *function); /* of a class that is made later */
PyObject *object_in_block(void *block, size_t size);
Text type_name(PyTypeObject *type);
void types_mark_alive(void); /* their names; see base/name_usage.h */

/* Only in a checking build. */
bool type_is_known(PyTypeObject *type);
void types_check(void);

#endif
