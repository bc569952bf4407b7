/* Measures what deleting a variable of running code would free. The globals of `__main__` count while its top
 * level runs.
 *
 * The clue `variable` has its `name`, the id of its `frame`, and the `bytes` that only it keeps alive. Of
 * those, `in_cycles` wait for the collector. `in_pools` are in pymalloc's pools that would be empty, though
 * not their arena, and `scattered` are in pools that would not: only other small objects can reuse these two.
 * `has_estimate` is about native buffers. `is_watched` says that a finalizer or a weak reference would
 * notice. */
#ifndef APROF_WASTE_VARIABLES_H
#define APROF_WASTE_VARIABLES_H

#include "heap/naming.h"

void add_variables_of(Frame *frame, uint32_t id);
void assign_objects_to_variables(void);                    /* call it after the last of those */
void note_if_of_variable(PyObject *object, Number number); /* takes a block too */
void write_variables(void);

#endif
