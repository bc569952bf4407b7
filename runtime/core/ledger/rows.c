#include "ledger/rows.h"

/* Recording a peak writes to every row, so it waits until the heap has grown by 1% or by 4 KB, whichever is
 * more. The peak columns can be that far below the true high-water mark. */
enum { PEAK_FRACTION = 100, PEAK_MIN_STEP = 4096 };

Rows rows;

void
rows_begin(void)
{
    VECTOR_PUSH(rows.all, (Row){0}); /* NO_ROW */
    rows.first_open = 1;
    rows.next_peak = rows.room = 1;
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
    if (rows.after_peak) {
        rows.after_peak();
    }
}

uint64_t
rows_open_window(void)
{
    Boundary boundary = {rows.merged + rows.all.count, rows.all.count};
    if (boundary.first_row > rows.first_open) {
        VECTOR_PUSH(rows.boundaries, boundary);
        rows.first_open = boundary.first_row;
    }
    /* If no row was added since the last boundary, the new window shares that boundary. */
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
row_is_fully_claimed(const Row *row)
{
    return row->kind != RESULT && row->claimed && !row->count && !row->bytes && !row->live_count;
}

#define MOVE_COUNTER(name, doc) destination->name += row->name, row->name = 0;

void
move_observations(Row *row)
{
    Row *destination = ROW(row->claimed);
    destination->peak_count += row->peak_count;
    destination->peak_bytes += row->peak_bytes;
    destination->examined += row->examined;
    row->peak_count = row->peak_bytes = row->examined = 0;
    if (destination->kind == STORAGE) { /* a result's storage does not count as another object */
        row->peak_resident_count = row->joint_resident_count = 0;
    }
    PEAK_COUNTERS(MOVE_COUNTER)
}
