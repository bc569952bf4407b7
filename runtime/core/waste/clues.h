/* Writes clues to the walk's result, each as a line of JSON. A clue has counts, and names from the program's
 * source. None of the program's values may be written. One that does not fit is dropped whole. */
#ifndef APROF_WASTE_CLUES_H
#define APROF_WASTE_CLUES_H

#include "heap/paths.h"

void clue_begin(const char *kind, PathId path);
void clue_end(void);

void clue_number(const char *name, int64_t value); /* a negative one is written as 0 */
void clue_text(const char *name, StringId text);
void clue_str(const char *name, PyObject *text); /* the text is written whole, and may be NULL */

/* Begins a member that the next two functions add texts to. */
void clue_list(const char *name);
void clue_item(StringId text);
void clue_item_str(PyObject *text);

#endif
