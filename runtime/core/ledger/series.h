/* A series holds the rows' values over time, with one sample for each step, and each sample lists only the
 * rows that changed. When a series gets too long, it doubles its step and merges neighbouring samples, so a
 * long run takes bounded memory. */
#ifndef APROF_LEDGER_SERIES_H
#define APROF_LEDGER_SERIES_H

#include "ledger/rows.h"

/* These bound a series' memory. A change takes 24 bytes, here and while the profile is saved. So a series of
 * many busy rows has fewer samples, but enough to draw even just after its step has doubled. With tens of
 * thousands of busy rows it has fewer still. */
enum {
    MAX_SAMPLES = 256,
    MAX_CHANGES = 1 << 17,
    MAX_LARGE_SAMPLES = 48,
    MAX_CHANGES_IN_LARGE_SAMPLES = 1 << 18,
    MAX_HUGE_SAMPLES = 8,
};

typedef struct {
    RowId row;
    /* `amount` is bytes allocated in the timeline, and live objects in the heap series. */
    int64_t amount, live_bytes;
} Change;

typedef VECTOR(Change) Changes;

typedef struct {
    int64_t at;      /* the time at which the step ends; a multiple of the step */
    Changes changes; /* in row order */
} Sample;

typedef struct {
    int64_t step;         /* 0 when the series is not kept */
    size_t amount_offset; /* which field of Row a Change's `amount` follows */
    VECTOR(Sample) samples;
    Changes totals; /* by row, as of the last sample */
} Series;

EXTERN Series timeline;      /* `at` is in nanoseconds since the window opened */
EXTERN Series heap_series;   /* `at` counts the collector's passes over the whole heap */
EXTERN int64_t step_ends_at; /* when the timeline's current step ends */

int64_t end_of_step(const Series *series, int64_t at); /* rounds a time up to a multiple of the step */
Sample series_measure(Series *series, int64_t at);     /* what the rows have changed by since the last call */
bool series_add(Series *series, Sample sample); /* takes over the sample; true if the step had to grow */
void series_free(Series *series);
void series_renumber(const RowId *new_ids); /* indexed by the old ids; several may become one */

#endif
