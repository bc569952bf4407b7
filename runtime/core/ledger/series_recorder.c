#include "ledger/series_recorder.h"
#include "ledger/journal.h"
#include "platform/clock.h"

bool timeline_has_timer;
static int64_t opened_at;

/* A copy of the schedule for the timer thread, which does not hold the GIL. */
static struct {
    int64_t step, due_at;
} timer;

static void
end_step_at(int64_t at)
{
    step_ends_at = at;
    POKE(timer.due_at, opened_at + at);
    POKE(timer.step, timeline.step);
}

int64_t
timeline_time_left(bool *is_overdue)
{
    int64_t step = PEEK(timer.step), late = step ? monotonic_ns() - PEEK(timer.due_at) : 0;
    *is_overdue = late > 0;
    return !step ? INT64_MAX : late > 0 ? step - late % step : 1 - late;
}

void
series_begin(int64_t timeline_ns, bool heap_at_gc)
{
    timeline = (Series){.step = timeline_ns, .amount_offset = offsetof(Row, bytes)};
    heap_series = (Series){.step = heap_at_gc, .amount_offset = offsetof(Row, live_count)};
    opened_at = monotonic_ns();
    end_step_at(timeline_ns);
}

void
series_clear(void)
{
    series_free(&timeline);
    series_free(&heap_series);
    end_step_at(0);
}

void
series_note(Series *series, int64_t at)
{
    Sample sample = series_measure(series, at);
    journal_note_sample(series, &sample);
    if (series_add(series, sample)) {
        journal_note_steps();
    }
}

/* This runs before the first event after the end of a step. So all changes since the last sample belong to
 * the step that ended. */
void
series_check_clock(void)
{
    int64_t now = monotonic_ns() - opened_at;
    if (now > step_ends_at) {
        series_note(&timeline, step_ends_at);
        end_step_at(end_of_step(&timeline, now));
        journal_note_steps();
    }
}

void
series_flush_timeline(void)
{
    if (timeline.step) {
        series_check_clock();
        series_note(&timeline, step_ends_at);
    }
}
