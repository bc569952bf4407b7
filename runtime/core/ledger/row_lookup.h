/* Finds the row for a context, a kind and a type, and adds the row if the current window has none. */
#ifndef APROF_LEDGER_ROW_LOOKUP_H
#define APROF_LEDGER_ROW_LOOKUP_H

#include "ledger/rows.h"

/* Both can add a row, which may move the array of rows and so invalidate any Row pointer. */
RowId row_for(Context *context, Kind kind, Text type);
RowId storage_row(RowId result);

/* Returns the context's open row of kind BUFFER or GROWTH. The buffer of a list display goes straight to the
 * list's storage row. */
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

/* For merging rows, which rebuilds the lookup table. row_find() returns NO_ROW for a key that has not been
 * registered. */
void rows_unregister_all(void);
void row_register(RowId id);
RowId row_find(const Context *context, Kind kind, Text type);

void rows_clear(void);

#endif
