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

int64_t end_of_step(const Series *series, int64_t at); /* rounds a time up to a multiple of the step */
Sample series_measure(Series *series, int64_t at);     /* what the rows have changed by since the last call */
bool series_add(Series *series, Sample sample); /* takes over the sample; true if the step had to grow */
void series_free(Series *series);
void series_renumber(const RowId *new_ids); /* indexed by the old ids; several may become one */

#endif
