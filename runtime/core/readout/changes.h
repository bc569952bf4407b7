/* What the rows have gained since they were last asked. A test suite is measured so, one test at a time, with
 * the profiler on throughout: starting it, and exporting every row, would take longer than most tests. */
#ifndef APROF_READOUT_CHANGES_H
#define APROF_READOUT_CHANGES_H

#include "ledger/rows.h"

void bring_rows_up_to_date(void); /* enters the pending block, and what malloc has done, in the rows */

/* See take_changes() in _core.pyi. The ledger must be on. */
typedef enum { NO_CHANGES, CHANGES_OF_TESTS, ALL_CHANGES } ChangeFilter;
PyObject *export_changes(ChangeFilter wanted);

#endif
