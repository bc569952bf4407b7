#include "ledger/reported_totals.h"

ReportedRows reported_totals;

bool
reported_totals_make_room(RowId id)
{
    while (reported_totals.count <= id) {
        if (VECTOR_PUSH(reported_totals, (ReportedTotals){0}) == NO_INDEX) {
            return false;
        }
    }
    return true;
}

/* Renumbering never raises a row's id, so the array can be updated in place. */
void
reported_totals_renumber(const RowId *new_ids)
{
    for (RowId id = 1; id < reported_totals.count; id++) {
        ReportedTotals old = reported_totals.items[id];
        reported_totals.items[id] = (ReportedTotals){0};
        ASSERT(new_ids[id] <= id);
        reported_totals.items[new_ids[id]].count += old.count;
        reported_totals.items[new_ids[id]].bytes += old.bytes;
    }
}

void
reported_totals_clear(void)
{
    VECTOR_CLEAR(reported_totals);
}
