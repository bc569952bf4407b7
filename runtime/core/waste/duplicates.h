/* Finds equal values in one field. The clue `duplicates` has `count` objects with `distinct` values among
 * them, and the `bytes` of all but one of each.
 *
 * In records, such as tuples and small dicts, each column is judged by itself. The clue leaves out those in
 * which sharing would not pay for its table. It has how many `columns` remain, and `names` for them if it
 * can.
 */
#ifndef APROF_WASTE_DUPLICATES_H
#define APROF_WASTE_DUPLICATES_H

#include "waste/fields.h"

void find_duplicates_in(const Seen *holder);
void set_aside(PyObject *value); /* another clue has it, so it does not count here */
void write_duplicates(void);

#endif
