/* Finds the row for a context, a kind and a type, and adds the row if the current window has none. */
#ifndef APROF_LEDGER_ROW_LOOKUP_H
#define APROF_LEDGER_ROW_LOOKUP_H

#include "ledger/rows.h"

RowId row_for(Context *context, Kind kind, Text type);
RowId storage_row(RowId result);

/* The context's open row of kind BUFFER or GROWTH. A list display's buffer goes straight to the list. */
RowId untyped_row_for(Context *context, Kind kind);

HOT RowId
untyped_row(Context *context, Kind kind)
{
    RowId *cached = kind == BUFFER ? &context->buffer : &context->growth;
    if (UNLIKELY(*cached < rows.first_open)) {
        *cached = untyped_row_for(context, kind);
    }
    return *cached;
}

/* For folding. A row's id can be found by its key once it is listed; row_find() gives NO_ROW otherwise. */
void rows_unregister_all(void);
void row_register(RowId id);
RowId row_find(const Context *context, Kind kind, Text type);

void rows_clear(void);

#endif
