#include "ledger/rows.h"
#include "ledger/journal.h"
#include "base/map.h"

/* The peak columns are at most this far below the true high-water mark. */
enum { PEAK_FRACTION = 100, PEAK_MIN_STEP = 4096 };

_Static_assert(STORAGE < 8, "row_for() packs a kind into 3 bits");

Rows rows;
static Map rows_by_key;

void
rows_begin(void)
{
    VECTOR_PUSH(rows.all, (Row){0}); /* NO_ROW */
    rows.first_open = 1;
    rows.next_peak = rows.room = 1;
}

void
rows_clear(void)
{
    journal_close();
    VECTOR_CLEAR(rows.all);
    rows = (Rows){0};
    map_clear(&rows_by_key);
}

OUTLINED void
rows_note_peak(void)
{
    for (Row *row = ROW(1); row < ROW(rows.all.count); row++) {
        row->peak_count = row->live_count;
        row->peak_bytes = row->live_bytes;
    }
    rows.peak_bytes = heap_size();
    rows.room = Py_MAX(rows.peak_bytes / PEAK_FRACTION, PEAK_MIN_STEP);
    rows.next_peak = rows.peak_bytes + rows.room;
}

RowId
row_for(Context *context, Kind kind, Text type)
{
    uint64_t key = (uint64_t)context->id << 35 | (uint64_t)type << 3 | kind;
    RowId id = map_get(&rows_by_key, key);
    if (id < rows.first_open) {
        Row row = {.context = context, .type = type, .kind = kind};
        row.claimant = kind == IMPLICIT ? context->key.site : NULL;
        journal_make_room_for_row();
        id = VECTOR_PUSH(rows.all, row);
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
