/* The exact high-water mark of the blocks that one window allocates, for budgets and for measure().
 *
 * The rows' own peak columns are only near the mark, and belong to the outermost window. While a watch is
 * open, every event takes the general path, which tells it of each change. */
#ifndef APROF_LEDGER_PEAK_WATCH_H
#define APROF_LEDGER_PEAK_WATCH_H

#include "ledger/rows.h"

enum { MAX_PEAK_WATCHES = 16 };

typedef struct {
    uint64_t mark; /* of the window whose rows it follows */
    bool has_imports, has_native;
    bool is_of_tests; /* it follows only rows that pass row_is_of_tests() */
    bool is_open;
    int64_t live, highest;
} PeakWatch;

EXTERN unsigned open_peak_watches;

int peak_watch_open(PeakWatch settings); /* its number, or -1 if too many are open */
int64_t peak_watch_close(int number);    /* the mark, or -1 if the profiler has stopped meanwhile */
void peak_watches_clear(void);

void peak_watches_follow(RowId row, int64_t bytes);
void peak_watches_note_high(void);

/* For several changes that happened at once. Call peak_watches_note_high() after the last. */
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
