#include "native/estimates.h"
#include "native/accounts.h"
#include "ledger/row_lookup.h"
#include "platform/clock.h"
#include "platform/resident_size.h"

enum {
    MEGABYTE = 1 << 20,
    /* Growth below SMALLEST_CHARGE is within the error of the measurement, and is not charged. The context
     * that was charged last is known to be growing, so SMALLEST_ESTIMATE applies to it instead. */
    SMALLEST_CHARGE = 2 * MEGABYTE,
    SMALLEST_SPIKE = 4 * MEGABYTE,
    COARSE_ERROR = 4 * MEGABYTE, /* is added to both on a coarse kernel, which counts in large pieces */
    /* Past this many charges, a new one is added to an earlier charge of the same row, which bounds the
     * list. */
    MAX_CHARGES = 1024,
    /* The profiler's own thread can see growth without seeing who is at work. If a context was charged this
     * recently, it is taken to be growing still. If one is charged this soon after, it was growing already.
     */
    STILL_GROWING_NS = 100000000,
};

typedef struct {
    RowId row;
    int64_t bytes;
} Estimate;

static struct {
    /* The last measurement, and the allocators' address space then. */
    Survey last;
    int64_t extent;
    /* Unexplained growth is the size minus the allocators' pages and these three. `baseline` is memory that
     * is accepted without a charge, `charged` is in RESIDENT rows, and `unattributed` is unexplained memory
     * that no context could be charged with. */
    int64_t baseline, charged, unattributed;
    int64_t small_growth; /* unexplained growth at the last measurement that was too small to charge */
    /* The context under which the most unexplained growth was seen in a single check, since the last
     * measurement. */
    Context *suspect;
    int64_t suspect_growth;
    Context *last_charged;
    int64_t charged_at;
    int64_t unclaimed, unclaimed_at; /* the latest growth that went to the baseline for lack of a suspect */
    bool python_is_unseen;
    VECTOR(Estimate) charges; /* those that are still resident, oldest first */
} state;

static void
change_live(Estimate *charge, int64_t bytes)
{
    int count = (charge->bytes + bytes > 0) - (charge->bytes > 0);
    charge->bytes += bytes;
    state.charged += bytes;
    row_add_live(charge->row, count, bytes);
    heap_grew(bytes);
}

/* Charges the bytes to the context's RESIDENT row. If there is no context to charge, adds them to the
 * baseline and returns NULL. */
static Estimate *
charge(Context *context, int64_t bytes)
{
    RowId row = context && !memory_exhausted ? row_for(context, RESIDENT, 0) : NO_ROW;
    uint32_t at = state.charges.count ? state.charges.count - 1 : 0;
    while (at && state.charges.count >= MAX_CHARGES && state.charges.items[at].row != row) {
        at--;
    }
    if (row != NO_ROW && (!state.charges.count || state.charges.items[at].row != row)) {
        at = VECTOR_PUSH(state.charges, ((Estimate){row, 0}));
    }
    if (row == NO_ROW || at == NO_INDEX) {
        state.baseline += bytes;
        return NULL;
    }
    Estimate *charge = &state.charges.items[at];
    row_charge(row, !charge->bytes, bytes);
    change_live(charge, bytes);
    state.last_charged = context, state.charged_at = monotonic_ns();
    return charge;
}

/* Charges growth to the suspect, along with any that was seen just before it without one. */
static void
charge_growth(Context *suspect, int64_t bytes)
{
    int64_t now = monotonic_ns(), earlier = now - state.unclaimed_at < STILL_GROWING_NS ? state.unclaimed : 0;
    state.baseline -= earlier;
    charge(suspect, earlier + bytes);
    state.unclaimed = suspect ? 0 : earlier + bytes, state.unclaimed_at = now;
}

/* The kernel does not say whose memory was released. The best guess is a charge within a sixteenth of that
 * size, and failing that the newest charge. */
static Estimate *
likeliest_to_be_freed(int64_t bytes)
{
    Estimate *newest = &state.charges.items[state.charges.count - 1];
    for (uint32_t i = state.charges.count; i--;) {
        if (llabs(state.charges.items[i].bytes - bytes) < bytes / 16) {
            return &state.charges.items[i];
        }
    }
    return newest;
}

static void
drop_if_empty(Estimate *charge)
{
    if (!charge->bytes) {
        memmove(charge, charge + 1, (state.charges.items + --state.charges.count - charge) * sizeof *charge);
    }
}

/* Accounts for `bytes` of unexplained memory that have gone. They come first out of the unattributed memory,
 * then out of the charges, though by no more than `shrinkage`, and last out of the baseline. */
static void
release(int64_t bytes, int64_t shrinkage)
{
    int64_t from_unattributed = Py_MIN(bytes, state.unattributed);
    state.unattributed -= from_unattributed;
    bytes -= from_unattributed;
    while (bytes && shrinkage > 0 && state.charges.count) {
        Estimate *charge = likeliest_to_be_freed(bytes);
        int64_t part = Py_MIN(Py_MIN(bytes, shrinkage), charge->bytes);
        change_live(charge, -part);
        drop_if_empty(charge);
        bytes -= part, shrinkage -= part;
    }
    state.baseline -= bytes;
    state.unclaimed = Py_MAX(state.unclaimed - bytes, 0);
}

/* The memory that counted blocks and the core account for. mimalloc's mappings are not tracked, so under it
 * Python's share is estimated as its live bytes plus a quarter for the allocator's overhead. */
static int64_t
explained_by(const HeapPages *pages)
{
    int64_t python = heap_size() - accounts.live_bytes - state.charged;
    return pages->held + pages->own_objects + pages->tables_at_most +
           (state.python_is_unseen ? python + python / 4 : 0);
}

static void
remember(Survey survey)
{
    state.last = survey;
    state.extent = extent.highest = extent.now;
    state.suspect = NULL;
    state.suspect_growth = INT64_MIN;
}

/* Returns how much of the highest size since the last measurement came and went outside the counted blocks.
 * To be sure that they did not cause it, assume that every page which the allocators had at any time was
 * resident. */
static int64_t
spike_in(Survey survey, int64_t known)
{
    const HeapPages *last = &state.last.pages;
    int64_t at_worst = explained_by(last) + extent.highest - state.extent + last->untouched_in_mappings +
                       last->untouched_in_heaps + survey.pages.tables_at_most - last->tables_at_most;
    at_worst = Py_MAX(at_worst, explained_by(&survey.pages));
    return Py_MIN(survey.highest - at_worst - known, survey.highest - state.last.before);
}

/* To err on the side of charging nothing, growth is judged by the smaller of the survey's two readings, and
 * shrinkage by the larger. */
int64_t
estimates_update(Survey survey, void (*at_highest)(void))
{
    bool is_still_growing = monotonic_ns() - state.charged_at < STILL_GROWING_NS;
    Context *suspect = state.suspect ?: is_still_growing ? state.last_charged : NULL;
    int64_t least = Py_MIN(survey.before, survey.after), most = Py_MAX(survey.before, survey.after);
    int64_t grown = least - state.last.before + Py_MAX(state.small_growth, 0), charged = 0;
    int64_t explained = explained_by(&survey.pages),
            known = state.baseline + state.charged + state.unattributed;
    int64_t unexplained = least - explained - known, explained_before = explained_by(&state.last.pages);
    int64_t error = kernel_is_coarse() ? COARSE_ERROR : 0;
    int64_t smallest = suspect && suspect == state.last_charged ? SMALLEST_ESTIMATE : SMALLEST_CHARGE + error;
    /* If counted memory was released in the same interval, it hides an equal amount of other growth. Add it
     * back. */
    grown += Py_MAX(explained_before - explained, 0) * (survey.highest > state.last.before + smallest);
    if (unexplained >= smallest) {
        /* Charge no more than the process really grew by. Any excess has another cause, such as a large free
         * that is still under way. */
        charged = grown >= smallest ? Py_MIN(unexplained, grown) : 0;
        state.unattributed += unexplained - charged;
        if (charged) {
            charge_growth(suspect, charged);
        }
    }
    state.small_growth = unexplained < smallest ? unexplained : 0;

    int64_t spike = spike_in(survey, known + Py_MAX(unexplained, 0));
    Estimate *passing = state.suspect && spike >= SMALLEST_SPIKE + error ? charge(suspect, spike) : NULL;
    at_highest();
    if (passing) {
        change_live(passing, -spike);
        drop_if_empty(passing);
    }
    /* Release charges only now, because the spike was on top of the memory that has since been released. */
    if (most - explained - known <= -SMALLEST_ESTIMATE) {
        int64_t shrinkage = Py_MAX(survey.highest, state.last.before) - most;
        release(known + explained - most, shrinkage + Py_MAX(explained - explained_before, 0));
    }
    remember(survey);
    return charged;
}

void
estimates_suspect(Context *suspect, int64_t growth)
{
    if (growth > state.suspect_growth) {
        state.suspect_growth = growth, state.suspect = suspect;
    }
}

void
estimates_prepare(void)
{
    state.python_is_unseen = allocator_is("mimalloc") || allocator_is("mimalloc_debug");
}

void
estimates_begin(Survey first)
{
    state.baseline = first.before - explained_by(&first.pages);
    remember(first);
}

void
estimates_end(void)
{
    VECTOR_CLEAR(state.charges);
    memset(&state, 0, sizeof state);
}

void
estimates_before_eviction(void)
{
    state.last_charged = NULL;
    if (state.suspect) {
        context_weigh(state.suspect, 0, true);
    }
}

void
estimates_renumber_rows(const RowId *new_ids)
{
    for (uint32_t i = 0; i < state.charges.count; i++) {
        state.charges.items[i].row = new_ids[state.charges.items[i].row];
    }
}
