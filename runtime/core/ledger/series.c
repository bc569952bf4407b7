#include "ledger/series.h"

Series timeline, heap_series;
int64_t step_ends_at;

void
series_free(Series *series)
{
    for (uint32_t i = 0; i < series->samples.count; i++) {
        VECTOR_CLEAR(series->samples.items[i].changes);
    }
    VECTOR_CLEAR(series->samples);
    VECTOR_CLEAR(series->totals);
    series->step = 0;
}

int64_t
end_of_step(const Series *series, int64_t at)
{
    return (at + series->step - 1) / series->step * series->step;
}

static void
give_back_room(Changes *changes)
{
    Change *items = changes->count ? pool_resize(NULL, changes->items, changes->count * sizeof *items) : NULL;
    if (items) {
        changes->items = items;
        changes->capacity = changes->count;
    }
}

static void
merge_into(Sample *earlier, Sample *later)
{
    Sample merged = {.at = earlier->at};
    uint32_t left = 0, right = 0;
    while (left < earlier->changes.count || right < later->changes.count) {
        RowId left_row = left < earlier->changes.count ? earlier->changes.items[left].row : UINT32_MAX;
        RowId right_row = right < later->changes.count ? later->changes.items[right].row : UINT32_MAX;
        Change sum = left_row <= right_row ? earlier->changes.items[left++] : (Change){.row = right_row};
        if (right_row <= left_row) {
            sum.amount += later->changes.items[right].amount;
            sum.live_bytes += later->changes.items[right++].live_bytes;
        }
        VECTOR_PUSH(merged.changes, sum);
    }
    VECTOR_CLEAR(earlier->changes);
    VECTOR_CLEAR(later->changes);
    give_back_room(&merged.changes);
    *earlier = merged;
}

static void
append(Series *series, Sample sample)
{
    sample.at = end_of_step(series, sample.at);
    uint32_t count = series->samples.count;
    if (count && series->samples.items[count - 1].at >= sample.at) {
        merge_into(&series->samples.items[count - 1], &sample);
    }
    else if (VECTOR_PUSH(series->samples, sample) == NO_INDEX) {
        VECTOR_CLEAR(sample.changes);
    }
}

static void
halve_resolution(Series *series)
{
    uint32_t count = series->samples.count;
    series->step *= 2;
    series->samples.count = 0; /* rewritten in place: the write position never passes the read position */
    for (uint32_t i = 0; i < count; i++) {
        append(series, series->samples.items[i]);
    }
}

/* A reader must be able to tell a heap that stood still from a run that ended earlier. Normally the count of
 * full collections shows the difference. An incremental collector has no such count, so an empty sample gets
 * one change of zero instead. */
static void
mark_quiet_sample(Sample *sample)
{
    for (RowId id = 1; COLLECTOR_IS_INCREMENTAL && !sample->changes.count && id < rows.all.count; id++) {
        if (ROW(id)->live_count) {
            VECTOR_PUSH(sample->changes, (Change){.row = id});
        }
    }
}

Sample
series_measure(Series *series, int64_t at)
{
    Sample sample = {.at = at};
    for (RowId id = 0; id < rows.all.count; id++) {
        if (id == series->totals.count && VECTOR_PUSH(series->totals, (Change){.row = id}) == NO_INDEX) {
            break;
        }
        Change *total = &series->totals.items[id];
        Change now = {id, *(int64_t *)((char *)ROW(id) + series->amount_offset), ROW(id)->live_bytes};
        if (id != NO_ROW && (now.amount != total->amount || now.live_bytes != total->live_bytes)) {
            Change change = {id, now.amount - total->amount, now.live_bytes - total->live_bytes};
            VECTOR_PUSH(sample.changes, change);
            *total = now;
        }
    }
    if (series == &heap_series && !sample.changes.count) {
        mark_quiet_sample(&sample);
    }
    give_back_room(&sample.changes);
    return sample;
}

static bool
is_too_large(const Series *series)
{
    size_t changes = 0;
    for (uint32_t i = 0; i < series->samples.count; i++) {
        changes += series->samples.items[i].changes.count;
    }
    return series->samples.count + VECTOR_SLACK > MAX_SAMPLES ||
           (changes > MAX_CHANGES && series->samples.count > MAX_LARGE_SAMPLES) ||
           (changes > MAX_CHANGES_IN_LARGE_SAMPLES && series->samples.count > MAX_HUGE_SAMPLES);
}

bool
series_add(Series *series, Sample sample)
{
    int64_t step = series->step;
    append(series, sample);
    while (is_too_large(series)) {
        halve_resolution(series);
    }
    return series->step != step;
}

static int
by_row(const void *left, const void *right)
{
    RowId a = ((const Change *)left)->row, b = ((const Change *)right)->row;
    return (a > b) - (a < b);
}

/* Sums the changes that now have the same row, and gives back the memory that this saves. */
static void
renumber_changes(Changes *changes, const RowId *new_ids)
{
    if (!changes->count) {
        return;
    }
    Change *items = changes->items, *last = items;
    for (uint32_t i = 0; i < changes->count; i++) {
        items[i].row = new_ids[items[i].row];
    }
    OWN_CALL(qsort(items, changes->count, sizeof *items, by_row));
    for (Change *change = items + 1; change < items + changes->count; change++) {
        if (change->row == last->row) {
            last->amount += change->amount;
            last->live_bytes += change->live_bytes;
        }
        else {
            *++last = *change;
        }
    }
    changes->count = last - items + 1;
    give_back_room(changes);
}

static void
renumber_one(Series *series, const RowId *new_ids)
{
    renumber_changes(&series->totals, new_ids); /* rows keep their order, so these are still indexed by row */
    for (uint32_t i = 0; i < series->samples.count; i++) {
        renumber_changes(&series->samples.items[i].changes, new_ids);
    }
}

void
series_renumber(const RowId *new_ids)
{
    renumber_one(&timeline, new_ids);
    renumber_one(&heap_series, new_ids);
}
