/* A peak watch finds the exact high-water mark of the blocks that one window allocates, for budgets and for
 * measure().
 *
 * The rows' own peak columns cannot serve: they are only close to the true mark, and they belong to the
 * outermost window. While any watch is open, every event takes the general path, which reports each change to
 * the watches. */
#ifndef APROF_LEDGER_PEAK_WATCH_H
#define APROF_LEDGER_PEAK_WATCH_H

#include "ledger/rows.h"

/* Every event scans the whole array while a watch is open, so the array is kept small. */
enum { MAX_PEAK_WATCHES = 16 };

typedef struct {
    uint64_t mark; /* identifies the window whose rows are followed */
    bool has_imports, has_native;
    bool is_of_tests; /* follow only the rows that pass row_is_of_tests() */
    bool is_open;
    int64_t live, highest;
} PeakWatch;

EXTERN unsigned open_peak_watches;

int peak_watch_open(PeakWatch settings); /* returns the watch's number, or -1 if too many are open */
int64_t peak_watch_close(int number);    /* returns the peak, or -1 if the profiler has stopped since */
void peak_watches_clear(void);

void peak_watches_follow(RowId row, int64_t bytes);
void peak_watches_note_high(void);

/* Records one of several changes that happened at once, without checking for a peak. Call
 * peak_watches_note_high() after the last. */
HOT void
peak_watches_add(RowId row, int64_t bytes)
{
    if (UNLIKELY(open_peak_watches)) {
        peak_watches_follow(row, bytes);
    }
}

HOT void
peak_watches_change(RowId row, int64_t bytes)
{
    if (UNLIKELY(open_peak_watches)) {
        peak_watches_follow(row, bytes);
        peak_watches_note_high();
    }
}

#endif
