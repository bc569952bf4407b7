/* Finds which type, if any, a block is an instance of. This file keeps a set of the live types, and never
 * follows a type pointer that is not in the set. It holds no reference to the types. */
#ifndef APROF_LEDGER_TYPES_H
#define APROF_LEDGER_TYPES_H

#include "ledger/block_index.h"

/* The index of the word that holds the type pointer when there is no pre-header. A pre-header of 16 or 32
 * bytes moves the pointer to word 3 or 5. */
enum { FIRST_TYPE_WORD = 1 };

/* Zeroes each word of a new block that could hold a type pointer. Recycled memory still contains the header
 * of its last object, which would be mistaken for the new block's header. */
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
bool type_forget(PyTypeObject *type); /* returns true if the ledger had asked for the type's name */

/* For the call tracer. Some Python versions inline calls to __init__ or __getitem__ without calling the
 * frame-evaluation hook, and this prevents that. */
void types_forbid_inlined_calls(bool forbid);
void getitem_forbid_inlining(PyFunctionObject *function); /* for a class that is defined later */
/* Returns the object in the block, or NULL if the block has no header of a known type that fits its size. */
PyObject *object_in_block(void *block, size_t size);
Text type_name(PyTypeObject *type);
void types_mark_alive(void); /* keeps the names of live types from being evicted */

/* Only in a checking build. */
bool type_is_known(PyTypeObject *type);
void types_check(void);

#endif
