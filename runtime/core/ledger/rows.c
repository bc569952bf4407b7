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
    VECTOR_CLEAR(rows.boundaries);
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

uint64_t
rows_open_window(void)
{
    Boundary boundary = {rows.folded + rows.all.count, rows.all.count};
    if (boundary.first_row > rows.first_open) {
        VECTOR_PUSH(rows.boundaries, boundary);
        rows.first_open = boundary.first_row;
    }
    /* With no row since the last boundary, the two windows share it. */
    return rows.boundaries.count && !memory_exhausted ? rows.boundaries.items[rows.boundaries.count - 1].mark
                                                      : boundary.mark;
}

RowId
first_row_since(uint64_t mark)
{
    uint32_t i = rows.boundaries.count;
    while (i && rows.boundaries.items[i - 1].mark > mark) {
        i--;
    }
    Boundary boundary = i ? rows.boundaries.items[i - 1] : (Boundary){0, 0};
    return Py_MIN(boundary.first_row + (mark - boundary.mark), rows.all.count);
}

bool
was_only_passed_through(const Row *row)
{
    return row->kind != RESULT && row->claimed && !row->count && !row->bytes && !row->live_count;
}

void
move_observations(Row *row)
{
    Row *destination = ROW(row->claimed);
    destination->peak_count += row->peak_count;
    destination->peak_bytes += row->peak_bytes;
    destination->examined += row->examined;
    row->peak_count = row->peak_bytes = row->examined = 0;
}

static uint64_t
row_key(const Context *context, Kind kind, Text type)
{
    return (uint64_t)(context->id + 1) << 35 | (uint64_t)type << 3 | kind;
}

void
rows_unlist_all(void)
{
    map_empty(&rows_by_key);
}

void
row_list(RowId id)
{
    map_put(&rows_by_key, row_key(ROW(id)->context, ROW(id)->kind, ROW(id)->type), id);
}

RowId
row_listed(const Context *context, Kind kind, Text type)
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
