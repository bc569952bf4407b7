/* Judges the words of objects and blocks: which point to a block, and how far each can be believed.
 *
 * A word can look like a pointer and not be one. It may be left over from the memory's last use, or dangle,
 * and then it leads to whichever block has that place now. That is seldom the start of a block, or one of the
 * same library. So a pointer is either firm or doubtful. */
#ifndef APROF_HEAP_BLOCK_POINTERS_H
#define APROF_HEAP_BLOCK_POINTERS_H

#include "heap/blocks.h"
#include "heap/sizes.h"
#include "base/sanitizer.h"

/* What read_words() is reading. `block` is NULL for an object. */
typedef struct {
    PyObject *object;
    Block *block;
    uintptr_t end;
    bool is_data; /* so that whatever looks like a pointer is probably stale */
} Reading;

EXTERN Reading reading;

void block_pointers_begin(const AddressSet *objects, const WalkRequest *request);

/* Visits the ranges in which an object or a block may have pointers that no type declares. */
void read_words(PyObject *holder, void (*each_part)(uintptr_t start, uintptr_t end));

/* Whether `word` is an object with a field that points into the block, which may be NULL. */
bool is_wrapper_of(uintptr_t word, const Block *block);

bool is_struct(const Block *block); /* whether it is small, and can be read whole */
bool is_in_image(uintptr_t word);   /* whether it points into a library's code or data */

/* ---- These are about the holder that is being read. ---- */

Block *target_found(uintptr_t address, uintptr_t word, Block *target);
bool is_firm(uintptr_t address, uintptr_t word, const Block *target);

bool is_of_holders_library(const Block *block); /* or there is no telling */

/* An uncounted block is taken to be of the library that reaches it first. */
void adopt(Block *unreached);

HOT bool
may_be_address(uintptr_t word)
{
    return !((word - UINT16_MAX) >> USABLE_BITS);
}

/* Returns the block that the word at `address` points into, if that can mean anything. */
HOT Block *
target_of(uintptr_t address, uintptr_t word)
{
    Block *target = block_at(word);
    return target && target->sort != PYTHONS_BLOCK && target != reading.block
               ? target_found(address, word, target)
               : NULL;
}

#endif
