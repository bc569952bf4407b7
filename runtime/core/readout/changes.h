/* Reports what the rows have gained since the last call. A test suite is measured this way, one test at a
 * time with the profiler on throughout, because restarting the profiler and exporting every row would take
 * longer than most tests. */
#ifndef APROF_READOUT_CHANGES_H
#define APROF_READOUT_CHANGES_H

#include "ledger/rows.h"

void bring_rows_up_to_date(void); /* commits the pending block, and flushes the malloc accounts */

/* See take_changes() in _core.pyi. The ledger must be on. */
typedef enum { NO_CHANGES, CHANGES_OF_TESTS, ALL_CHANGES } ChangeFilter;
PyObject *export_changes(ChangeFilter wanted);

#endif
