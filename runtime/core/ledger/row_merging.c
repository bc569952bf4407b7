#include "ledger/row_merging.h"
#include "ledger/block_index.h"
#include "ledger/samples.h"
#include "ledger/series.h"
#include "ledger/reported_totals.h"
#include "ledger/row_lookup.h"

void
rows_weigh(void)
{
    samples_keep_names();
    double bytes = 1;
    for (RowId id = 1; id < rows.all.count; id++) {
        bytes += ROW(id)->bytes;
    }
    for (RowId id = 1; id < rows.all.count; id++) {
        const Row *row = ROW(id);
        float share = row->bytes / bytes + row->peak_bytes / (rows.peak_bytes + 1.0);
        context_weigh(row->context, share, row->live_count > 0);
        usage_add_weight(text_usage(row->type), TYPE_NAME, share,
                         row->live_count > 0 || row->kind == STATISTIC || row->kind == NATIVE);
    }
}

static void
rename_row(Row *row)
{
    Context *context = context_after_eviction(row->context);
    Text type = text_after_eviction(row->type);
    if (context == row->context && type == row->type) {
        return;
    }
    ASSERT(!row->live_count);
    if (row_is_fully_claimed(row)) {
        move_observations(row);
    }
    row->context = context;
    row->type = type;
    row->claimant = row->claimant ? context->key.site : NULL;
}

static int64_t
survivors(const Row *row)
{
    return Py_MAX(row->examined - row->collected, 0);
}

#define MERGE_COUNTER(name, doc) into->name += row->name;

static void
merge_row(Row *into, const Row *row)
{
    /* Survivors are `examined` minus `collected`, which can be negative, since a collection also frees blocks
     * that it never examined. Clamp each row first, so that one row cannot cancel another's survivors. */
    into->examined = survivors(into) + survivors(row) + into->collected + row->collected;
    into->collected += row->collected;
    SUMMED_COUNTERS(MERGE_COUNTER)
    into->count += row->count;
    into->bytes += row->bytes;
    into->peak_count += row->peak_count;
    into->peak_bytes += row->peak_bytes;
    into->live_count += row->live_count;
    into->live_bytes += row->live_bytes;
    into->claimed = into->claimed ? into->claimed : row->claimed;
}

/* Moves the rows in [from, to) down to `next` onwards, merging those with equal keys. Returns the new end. */
static RowId
pack_window(RowId from, RowId to, RowId next, RowId *new_ids)
{
    RowId first = next;
    for (RowId id = from; id < to; id++) {
        RowId twin = row_find(ROW(id)->context, ROW(id)->kind, ROW(id)->type);
        if (twin >= first) {
            merge_row(ROW(twin), ROW(id));
            new_ids[id] = twin;
        }
        else {
            *ROW(next) = *ROW(id);
            row_register(next);
            new_ids[id] = next++;
        }
    }
    return next;
}

static void
pack(RowId *new_ids)
{
    rows_unregister_all();
    new_ids[NO_ROW] = NO_ROW;
    RowId from = 1, next = 1;
    for (uint32_t i = 0; i < rows.boundaries.count; i++) {
        Boundary *boundary = &rows.boundaries.items[i];
        next = pack_window(from, boundary->first_row, next, new_ids);
        from = boundary->first_row;
        boundary->first_row = next;
    }
    rows.first_open = next;
    next = pack_window(from, rows.all.count, next, new_ids);
    rows.merged += rows.all.count - next;
    rows.all.count = next;
}

void
rows_merge_evicted(RowId *new_ids)
{
    RowId old_count = rows.all.count;
    for (RowId id = 1; id < old_count; id++) {
        rename_row(ROW(id));
    }
    pack(new_ids);
    if (rows.all.count == old_count) {
        return;
    }
    bool live_rows_moved = false;
    for (RowId id = 1; id < old_count; id++) {
        live_rows_moved |= new_ids[id] != id && ROW(new_ids[id])->live_count;
    }
    for (Row *row = ROW(1); row < ROW(rows.all.count); row++) {
        row->claimed = new_ids[row->claimed];
        row->owner = new_ids[row->owner];
    }
    contexts_renumber_rows(new_ids);
    blocks_renumber(new_ids, live_rows_moved);
    series_renumber(new_ids);
    samples_renumber_rows(new_ids);
    reported_totals_renumber(new_ids);
}
