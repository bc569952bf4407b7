/* Copies the ledger's rows, series and collector pauses into Python objects. */
#ifndef APROF_READOUT_LEDGER_READOUT_H
#define APROF_READOUT_LEDGER_READOUT_H

#include "readout/packed.h"
#include "ledger/rows.h"

/* A Readout of the rows from `first_row` on. The ledger must be on. */
PyObject *export_ledger(RowId first_row);

/* Only the rows that have live blocks, and no series. */
PyObject *export_live_rows(void);

void pack_row(Packer *packer, RowId id); /* as a LedgerRow */

/* Returns the row under which this row's blocks appear in a readout. */
RowId exported_under(RowId id);

#endif
