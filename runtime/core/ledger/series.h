/* The rows' values over time: one sample per step, holding only what changed. A series that
 * grows too long doubles its step and merges neighbours, so a long run stays bounded. */
#ifndef APROF_LEDGER_SERIES_H
#define APROF_LEDGER_SERIES_H

#include "ledger/rows.h"

enum { MAX_SAMPLES = 256 };

typedef struct {
    RowId row;
    /* `amount` is bytes allocated in the timeline, and live objects in the heap series. */
    int64_t amount, live_bytes;
} Change;

typedef VECTOR(Change) Changes;

typedef struct {
    int64_t at;      /* the end of the step, a multiple of it */
    Changes changes; /* in row order */
} Sample;

typedef struct {
    int64_t step;         /* 0 when the series is not kept */
    size_t amount_offset; /* of the field of Row that `amount` follows */
    VECTOR(Sample) samples;
    Changes totals; /* by row, as of the last sample */
} Series;

EXTERN Series timeline;      /* at: nanoseconds since the window opened */
EXTERN Series heap_series;   /* at: passes of the collector over the whole heap so far */
EXTERN int64_t step_ends_at; /* of the timeline's open step */

/* Whether another thread interrupts the fast paths when a step ends. If none does, they stay closed, so that
 * each event reads the clock. */
EXTERN bool timeline_has_timer;

HOT bool
timeline_needs_clock(void)
{
    return timeline.step && !timeline_has_timer;
}

/* For that thread. Returns the nanoseconds until the next end of a step, or INT64_MAX if there is no
 * timeline. */
int64_t timeline_time_left(bool *is_overdue);

void series_begin(int64_t timeline_ns, bool heap_at_gc);
void series_clear(void);
void series_note(Series *series, int64_t at);
void series_renumber(const RowId *new_ids); /* indexed by the old ids; several may become one */
void series_check_clock(void);
void series_flush_timeline(void);

HOT void
series_tick(void)
{
    if (UNLIKELY(timeline.step)) {
        series_check_clock();
    }
}

#endif
