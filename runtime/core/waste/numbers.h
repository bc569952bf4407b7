/* Finds long sequences that have only floats, or only integers of 64 bits. The clue `numbers` has the `count`
 * of those in one field, their `items`, and the `bytes` that an array would save. `item_type` is "float" or
 * "int". For a NumPy array of objects, each column counts as a sequence. */
#ifndef APROF_WASTE_NUMBERS_H
#define APROF_WASTE_NUMBERS_H

#include "waste/fields.h"

/* Takes a list, a tuple or a NumPy array. Returns whether all its items are such numbers. */
bool note_if_numbers(const Seen *sequence);
void write_numbers(void);

#endif
