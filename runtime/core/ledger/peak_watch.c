#include "ledger/peak_watch.h"
#include "ledger/predictions.h"
#include "attribution/activity.h"

unsigned open_peak_watches;
static PeakWatch watches[MAX_PEAK_WATCHES];

#define EACH_OPEN(watch)                                                          \
    for (PeakWatch *watch = watches; watch < watches + MAX_PEAK_WATCHES; watch++) \
        if (watch->is_open)

int
peak_watch_open(PeakWatch settings)
{
    for (int number = 0; number < MAX_PEAK_WATCHES; number++) {
        if (!watches[number].is_open) {
            watches[number] = settings;
            watches[number].is_open = true;
            open_peak_watches++;
            predictions_forget(); /* a predicted block would be committed without updating the watch */
            fast_path_close();
            return number;
        }
    }
    return -1;
}

int64_t
peak_watch_close(int number)
{
    if (number < 0 || number >= MAX_PEAK_WATCHES || !watches[number].is_open) {
        return -1;
    }
    watches[number].is_open = false;
    open_peak_watches--;
    return watches[number].highest;
}

void
peak_watches_clear(void)
{
    memset(watches, 0, sizeof watches);
    open_peak_watches = 0;
}

static bool
is_followed(const PeakWatch *watch, RowId id)
{
    const Row *row = ROW(id);
    if (id == NO_ROW || id < first_row_since(watch->mark)) {
        return false;
    }
    return (watch->has_imports || !row->context->key.tags.imports) &&
           (watch->has_native || row->kind != NATIVE) && (!watch->is_of_tests || row_is_of_tests(row));
}

void
peak_watches_follow(RowId row, int64_t bytes)
{
    EACH_OPEN(watch)
    {
        watch->live += is_followed(watch, row) ? bytes : 0;
    }
}

void
peak_watches_note_high(void)
{
    EACH_OPEN(watch)
    {
        watch->highest = Py_MAX(watch->highest, watch->live);
    }
}
