/* The ledger's part in an eviction: merges the rows whose names were evicted, and renumbers the rest to close
 * the gaps. */
#ifndef APROF_LEDGER_ROW_MERGING_H
#define APROF_LEDGER_ROW_MERGING_H

#include "ledger/rows.h"

/* Adds each row's weight to its names. A row with live blocks keeps all its names, since it may be the leak
 * that the user is looking for. */
void rows_weigh(void);

/* `new_ids` receives each row's new id, and must have room for all rows. No block may be pending. */
void rows_merge_evicted(RowId *new_ids);

#endif
