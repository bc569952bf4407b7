/* Asks Polars' frames and series where their columns are.
 *
 * Their allocator is their own, and so is that of everything between the object and the data, so no pointer
 * can be followed. But they export their buffers by Arrow's C data interface. That runs their code, which may
 * crash or wait for a thread that is not there, so it is done in a further copy of the process. */
#ifndef APROF_HEAP_ARROW_COLUMNS_H
#define APROF_HEAP_ARROW_COLUMNS_H

#include "heap/shapes.h"

void note_if_it_has_columns(PyObject *object);
void ask_for_columns(void); /* gives the answers to foreign_buffers.h */

#endif
