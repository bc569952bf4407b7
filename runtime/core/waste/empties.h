/* Finds containers with little or nothing in them.
 *
 * The clue `empty` has the `count` and `bytes` of a field's empty ones, and how many it has in `all`. The
 * clue `emptied` is on dicts and sets whose table was made for many more than the `entries` that they have
 * left. Its `bytes` are what copying them would save. */
#ifndef APROF_WASTE_EMPTIES_H
#define APROF_WASTE_EMPTIES_H

#include "waste/fields.h"

void note_if_empty(const Seen *container); /* takes a list, a deque, a dict or a set */
void write_empties(void);

#endif
