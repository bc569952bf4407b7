/* What each row had when its changes were last taken. */
#ifndef APROF_LEDGER_REPORTED_TOTALS_H
#define APROF_LEDGER_REPORTED_TOTALS_H

#include "ledger/rows.h"

typedef struct {
    int64_t count, bytes;
    bool is_described; /* Python knows what the row with this id stands for */
} ReportedTotals;

typedef VECTOR(ReportedTotals) ReportedRows;
EXTERN ReportedRows reported_totals; /* by row. It is empty unless changes are being taken. */

bool reported_totals_make_room(RowId id); /* false if memory has run out */
void reported_totals_renumber(const RowId *new_ids);
void reported_totals_clear(void);

#endif
