#include "native/peak_rows.h"
#include "base/time_budget.h"
#include "ledger/sample_table.h"
#include "ledger/samples.h"
#include "native/accounts.h"
#include "platform/pages.h"

enum {
    /* Two sizes are near each other if they differ by less than this part, or by less than NEAR_BYTES. The
     * latter is above what the profiler's own work adds unseen. */
    NEAR_PART = 50,
    NEAR_BYTES = 2 << 20,
    FALL_PART = 10, /* a fall by this part ends a peak */
    /* Many blocks that stay untouched are slow to ask about again and again. Past one part in TIME_PARTS of
     * the time, only those that could move the heap by one part in LARGE_PART are. */
    TIME_PARTS = 50,
    LARGE_PART = 256,
};

/* The moment whose rows are kept. */
typedef struct {
    int64_t level;     /* the footprint for the process's own peak, and JointPeak's level for the joint one */
    int64_t explained; /* the sum of the rows */
} Kept;

static struct {
    Kept own, joint;
    int64_t own_level, peak_before_fall;
    bool has_left_joint_peak; /* the process's size has changed since, so its rows are of another time */
    int64_t untouched, page_faults;
    TimeBudget budget;
} state;

static bool
is_near(int64_t size, int64_t target)
{
    return llabs(size - target) <= Py_MAX(target / NEAR_PART, NEAR_BYTES);
}

bool
is_near_peak(const MemoryRecord *record, int64_t footprint)
{
    return footprint > record->peak.footprint || is_near(footprint, record->peak.footprint);
}

static void
note_untouched(RowId row, const Touched *block)
{
    if (row != NO_ROW) {
        ROW(row)->untouched_bytes += block->size - block->touched;
        state.untouched += block->size - block->touched;
    }
}

static void
note_python_block(uintptr_t address, const Touched *block)
{
    const Record *record = record_of((void *)address);
    note_untouched(record ? entry_row(record->entry) : NO_ROW, block);
    samples_note_untouched((void *)address, block->size - block->touched);
}

static void
note_malloc_block(uintptr_t Py_UNUSED(address), const Touched *block)
{
    note_untouched(row_of_account(block->owner), block);
}

void
peak_rows_find_untouched(int64_t page_faults, bool is_thorough)
{
    for (RowId id = 1; state.untouched && id < rows.all.count; id++) {
        ROW(id)->untouched_bytes = 0;
    }
    if (state.untouched) {
        samples_forget_untouched();
    }
    state.untouched = 0;
    /* No page is touched for the first time without a fault. */
    int64_t least = page_faults == state.page_faults              ? INT64_MAX
                    : is_thorough || budget_allows(&state.budget) ? 0
                                                                  : heap_size() / LARGE_PART;
    state.page_faults = least ? state.page_faults : page_faults;
    int64_t began = monotonic_ns();
    PageReader reader = {0};
    touched_update(&large_blocks, least, &reader, note_python_block);
    touched_update(&large_malloc_blocks, least, &reader, note_malloc_block);
    page_reader_close(&reader);
    budget_spend(&state.budget, began, TIME_PARTS);
}

int64_t
peak_rows_explained(void)
{
    return Py_MAX(heap_size() - state.untouched, 0);
}

static void
copy_rows(bool to_own, bool to_joint)
{
    if (!to_own && !to_joint) {
        return;
    }
    samples_note_peak(to_own, to_joint);
    for (Row *row = ROW(1); row < ROW(rows.all.count); row++) {
        int64_t bytes = Py_MAX(row->live_bytes - row->untouched_bytes, 0);
        int64_t count = row->kind == STORAGE ? 0 : row->live_count;
        if (to_own) {
            row->peak_resident = bytes, row->peak_resident_count = count;
        }
        if (to_joint) {
            row->joint_resident = bytes, row->joint_resident_count = count;
        }
    }
}

static bool
is_better(Kept offered, Kept kept, int64_t target)
{
    return is_near(kept.level, target) ? is_near(offered.level, target) && offered.explained >= kept.explained
                                       : llabs(offered.level - target) < llabs(kept.level - target);
}

/* Changes a footprint by a little, to that of a moment nearby. The difference goes to the allocators. */
static void
move_footprint(Measurements *measurements, int64_t change)
{
    measurements->footprint += change;
    measurements->held += is_near(measurements->footprint - change, measurements->footprint) ? change : 0;
}

/* The first joint peak is the process's own, if that came before it had any company. */
static void
adopt_own_peak_as_joint(MemoryRecord *record)
{
    for (Row *row = ROW(1); row < ROW(rows.all.count); row++) {
        row->joint_resident = row->peak_resident, row->joint_resident_count = row->peak_resident_count;
    }
    EACH_SAMPLED_STACK(stack) {
        stack->joint_peak = stack->own_peak;
    }
    state.joint = (Kept){state.own_level, state.own.explained};
    record->joint = record->peak;
}

static void
note_earlier_peak(MemoryRecord *record, int64_t footprint)
{
    int64_t peak = record->peak.footprint;
    if (footprint < peak - Py_MAX(peak / FALL_PART, NEAR_BYTES)) {
        state.peak_before_fall = peak;
    }
    else if (footprint > state.peak_before_fall && !is_near(footprint, state.peak_before_fall)) {
        record->earlier_peak = state.peak_before_fall;
    }
}

void
peak_rows_offer(MemoryRecord *record, Measurements now, int64_t level, int64_t page_faults)
{
    JointPeak joint = family_peak();
    bool is_new = joint.level && joint.at_ns != record->joint_ns;
    if (is_new) {
        if (!record->joint_ns && joint.level == state.own_level) {
            adopt_own_peak_as_joint(record);
        }
        record->joint_ns = joint.at_ns, record->joint_footprint = joint.footprint;
        state.has_left_joint_peak = false;
    }
    note_earlier_peak(record, now.footprint);
    bool to_own = is_near_peak(record, now.footprint), to_joint = joint.level && !state.has_left_joint_peak;
    if (!to_own && !to_joint) {
        return;
    }
    peak_rows_find_untouched(page_faults, false);
    int64_t explained = peak_rows_explained(), highest = Py_MAX(record->peak.footprint, now.footprint);
    if (to_own) {
        to_own = is_better((Kept){now.footprint, explained}, state.own, highest) || !state.own.level;
        state.own = to_own ? (Kept){now.footprint, explained} : state.own;
        state.own_level = to_own ? level + highest - now.footprint : state.own_level;
        record->peak = to_own ? now : record->peak;
        move_footprint(&record->peak, highest - record->peak.footprint);
    }
    if (to_joint) {
        to_joint = is_better((Kept){level, explained}, state.joint, joint.level) || !state.joint.level;
        state.joint = to_joint ? (Kept){level, explained} : state.joint;
        record->joint = to_joint ? now : record->joint;
        move_footprint(&record->joint, joint.level - state.joint.level);
        state.joint.level = joint.level;
        state.has_left_joint_peak = !is_near(level, joint.level);
    }
    copy_rows(to_own, to_joint);
}

JointPeak
peak_rows_so_far(const MemoryRecord *record)
{
    return (JointPeak){.footprint = record->peak.footprint, .level = state.own_level};
}

void
peak_rows_clear(void)
{
    memset(&state, 0, sizeof state);
}
