/* Decides when the series get a sample, and writes each sample to the journal too. */
#ifndef APROF_LEDGER_SERIES_RECORDER_H
#define APROF_LEDGER_SERIES_RECORDER_H

#include "ledger/series.h"

/* Whether the watcher thread acts as a timer, and interrupts the fast paths when a step ends. Without a timer
 * the fast paths stay closed, so that every event can read the clock. */
EXTERN bool timeline_has_timer;

HOT bool
timeline_needs_clock(void)
{
    return timeline.step && !timeline_has_timer;
}

/* For the timer thread. Returns the nanoseconds until the next step ends, or INT64_MAX if there is no
 * timeline. *is_overdue says that a step has ended and has no sample yet. */
int64_t timeline_time_left(bool *is_overdue);

void series_begin(int64_t timeline_ns, bool heap_at_gc);
void series_clear(void);
void series_note(Series *series, int64_t at);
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
