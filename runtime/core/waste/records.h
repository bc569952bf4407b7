/* Finds dicts that have the same strings for keys. The clue `records` has the `count` and `bytes` of those in
 * one field, of `all` the dicts there, how many `keys` they have, and the `names` of those if all are from
 * the source. `key_bytes` are in keys of which each dict has a copy of its own, and `slots_bytes` is what
 * instances with slots would take instead. */
#ifndef APROF_WASTE_RECORDS_H
#define APROF_WASTE_RECORDS_H

#include "waste/fields.h"

void note_if_record(const Seen *dict);
void write_records(void);

#endif
