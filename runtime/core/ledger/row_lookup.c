#include "ledger/row_lookup.h"
#include "ledger/journal.h"
#include "base/map.h"

_Static_assert(STORAGE < 8, "row_for() packs a kind into 3 bits");

static Map rows_by_key;

void
rows_clear(void)
{
    journal_close();
    VECTOR_CLEAR(rows.all);
    VECTOR_CLEAR(rows.boundaries);
    rows = (Rows){0};
    map_clear(&rows_by_key);
}

static uint64_t
row_key(const Context *context, Kind kind, Text type)
{
    return (uint64_t)(context->id + 1) << 35 | (uint64_t)type << 3 | kind;
}

void
rows_unregister_all(void)
{
    map_empty(&rows_by_key);
}

void
row_register(RowId id)
{
    map_put(&rows_by_key, row_key(ROW(id)->context, ROW(id)->kind, ROW(id)->type), id);
}

RowId
row_find(const Context *context, Kind kind, Text type)
{
    return map_get(&rows_by_key, row_key(context, kind, type));
}

RowId
row_for(Context *context, Kind kind, Text type)
{
    uint64_t key = row_key(context, kind, type);
    RowId id = map_get(&rows_by_key, key);
    if (id < rows.first_open) {
        Row row = {.context = context, .type = type, .kind = kind};
        row.claimant = kind == IMPLICIT ? context->key.site : NULL;
        journal_make_room_for_row();
        id = VECTOR_PUSH(rows.all, row);
        ASSERT(id != NO_INDEX); /* no event makes more than VECTOR_SLACK rows */
        map_put(&rows_by_key, key, id);
        memory_exhausted |= id + VECTOR_SLACK >= MAX_ROWS;
        journal_note_row(id);
    }
    return id;
}

RowId
storage_row(RowId result)
{
    ASSERT(ROW(result)->kind == RESULT);
    if (!ROW(result)->claimed) {
        RowId storage = row_for(ROW(result)->context, STORAGE, ROW(result)->type);
        ROW(storage)->owner = result;
        ROW(result)->claimed = storage;
    }
    return ROW(result)->claimed;
}

RowId
untyped_row_for(Context *context, Kind kind)
{
    if (kind == BUFFER && displayed_type(context) && context->key.site->displays_items) {
        return storage_row(row_for(context, RESULT, text_from_utf8("list", 4)));
    }
    return row_for(context, kind, 0);
}
