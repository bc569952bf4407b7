/* Each row's totals as of the last take_changes(), from which the next call computes what the row has
 * gained. */
#ifndef APROF_LEDGER_REPORTED_TOTALS_H
#define APROF_LEDGER_REPORTED_TOTALS_H

#include "ledger/rows.h"

typedef struct {
    int64_t count, bytes;
    bool is_described; /* Python has been sent the description of the row with this id */
} ReportedTotals;

typedef VECTOR(ReportedTotals) ReportedRows;
EXTERN ReportedRows reported_totals; /* indexed by row; empty unless take_changes() is in use */

bool reported_totals_make_room(RowId id); /* false if memory has run out */
void reported_totals_renumber(const RowId *new_ids);
void reported_totals_clear(void);

#endif
