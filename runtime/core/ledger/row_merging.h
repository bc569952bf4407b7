/* The ledger's part in folding: merges the rows whose names are forgotten, and closes the gaps. */
#ifndef APROF_LEDGER_ROW_MERGING_H
#define APROF_LEDGER_ROW_MERGING_H

#include "ledger/rows.h"

/* A row with live blocks keeps all its names, since it may be the leak that someone is looking for. */
void rows_weigh(void);

/* `new_ids` has room for an id for each row. No block may be pending. */
void rows_merge_evicted(RowId *new_ids);

#endif
