#include "native/resident.h"
#include "native/accounts.h"
#include "native/footprint.h"
#include "native/lock.h"
#include "platform/resident_size.h"
#include "ledger/journal.h"
#include "platform/clock.h"
#include "ledger/row_lookup.h"

enum {
    MEGABYTE = 1 << 20,
    /* Growth below SMALLEST_CHARGE is within the error of the measurement, and is not charged. The context
     * that was charged last is known to be growing, so a lower threshold applies to it. */
    SMALLEST_CHARGE = 2 * MEGABYTE,
    SMALLEST_FURTHER_CHARGE = MEGABYTE / 4,
    /* Code is paged in from files as it first runs, a little on every line. So growth of file-backed memory
     * is charged only once one context has this much. */
    SMALLEST_FILE_CHARGE = 4 * MEGABYTE,
    /* A measurement takes time in proportion to the address space that it examines. So the next one waits
     * until the resident size has changed by this fraction of that space. */
    EXAMINED_PER_CHANGE = 32,
    /* The indexes are trimmed once the process has shrunk by a quarter of its remaining size, and by at least
     * SMALLEST_FALL. Trimming scans every leaf, so it is not worth doing for less. */
    FALL_BEFORE_TRIM = 4,
    SMALLEST_FALL = 32 * MEGABYTE,
    /* Past this many charges, a new one is added to an earlier charge of the same row, which bounds the
     * list. */
    MAX_CHARGES = 1024,
    /* Enough for the few instructions of one loop; see `file_readers`. */
    FILE_READERS = 8,
};

typedef struct {
    RowId row;
    int64_t bytes;
} Estimate;

MemoryRecord memory_record;

static struct {
    int64_t opened_at, high_water_mark, counted_peak;
    int64_t checked_resident, checked_extent, highest_since_trim;
    /* The watcher's readings since the last check; 0 if there were none. */
    int64_t last_reading, highest_reading;
    /* The results of the last measurement. */
    Resident resident;
    Footprint footprint;
    int64_t extent;
    /* Unexplained growth is the resident size minus the footprint and these three. `baseline` is memory that
     * is accepted without a charge, `charged` is in RESIDENT rows, and `unattributed` is unexplained memory
     * that no context could be charged with. */
    int64_t baseline, charged, unattributed;
    int64_t small_growth; /* unexplained growth at the last measurement that was too small to charge */
    /* The context under which the most unexplained growth was seen in a single check, since the last
     * measurement. */
    Context *suspect;
    int64_t suspect_growth;
    Context *last_charged;
    /* The latest suspects for growth of file-backed memory. Several are kept because a loop that pages in a
     * file is caught at different instructions in turn. */
    struct {
        Context *context;
        int64_t growth;
    } file_readers[FILE_READERS];
    unsigned next_file_reader;
    bool python_is_unseen;
    VECTOR(Estimate) charges; /* those that are still resident, oldest first */
} state;

/* ---- The record ---- */

/* Adds a reading to the timeline. Any steps since the previous point are filled with `meanwhile`. */
static void
note_point(int64_t resident, int64_t meanwhile)
{
    MemoryRecord *record = &memory_record;
    int64_t elapsed = monotonic_ns() - state.opened_at;
    while (elapsed / record->step_ns >= MEMORY_POINTS) {
        for (int64_t i = 0; i < record->point_count; i++) {
            record->points[i / 2] =
                i % 2 ? Py_MAX(record->points[i / 2], record->points[i]) : record->points[i];
        }
        record->point_count = (record->point_count + 1) / 2;
        record->step_ns *= 2;
    }
    int64_t index = elapsed / record->step_ns;
    while (record->point_count <= index) {
        record->points[record->point_count++] = meanwhile;
    }
    record->points[index] = Py_MAX(record->points[index], resident);
}

MemoryRecord
memory_record_copy(void)
{
    native_lock();
    MemoryRecord copy = memory_record;
    native_unlock();
    return copy;
}

void
resident_note_reading(int64_t resident)
{
    if (memory_record.step_ns && resident) {
        note_point(resident, state.last_reading ?: state.checked_resident);
        state.last_reading = resident;
        state.highest_reading = Py_MAX(state.highest_reading, resident);
    }
}

static Measurements
measurements(int64_t resident)
{
    const Footprint *footprint = &state.footprint;
    return (Measurements){
        .resident = resident,
        .python = heap_size() - accounts.live_bytes - state.charged,
        .malloc = accounts.live_bytes,
        .untouched_python = footprint->untouched[PYTHON_BLOCK],
        .untouched_malloc = footprint->untouched[MALLOC_BLOCK],
        .untouched_elsewhere = footprint->untouched_in_heaps,
        .held = footprint->held,
        .own = footprint->own_at_least,
    };
}

/* Estimates the measurements at a peak that has already passed. If the counted blocks reached a new peak
 * since the last measurement, the two peaks are taken to coincide, and the rows' peak columns give the
 * split. Otherwise the larger of the measurements on either side of the peak gives it: the kernel often
 * reports a slightly higher peak only once the block that made it has been freed. */
static Measurements
past_measurements(int64_t resident, Measurements before, Measurements after)
{
    Measurements past = after;
    if (rows.peak_bytes != state.counted_peak) {
        int64_t by_kind[STORAGE + 1] = {0};
        for (RowId id = 1; id < rows.all.count; id++) {
            by_kind[ROW(id)->kind] += ROW(id)->peak_bytes;
        }
        past.malloc = by_kind[NATIVE];
        past.python = rows.peak_bytes - past.malloc - by_kind[RESIDENT];
        past.held += Py_MAX(past.python + past.malloc - after.python - after.malloc, 0);
    }
    else if (before.resident > after.resident) {
        past = before;
    }
    past.resident = resident;
    return past;
}

static void
record(int64_t resident, int64_t highest, bool is_measured)
{
    MemoryRecord *record = &memory_record;
    if (is_measured) {
        Measurements before = record->end;
        record->end = measurements(resident);
        if (highest > record->peak.resident) {
            bool has_passed = highest > resident + SMALLEST_CHARGE;
            record->peak = has_passed ? past_measurements(highest, before, record->end) : record->end;
        }
    }
    record->peak.resident = Py_MAX(record->peak.resident, highest);
    if (record->step_ns) {
        /* If the watcher took no reading between two checks, a fall is dated to the start of the gap. It most
         * likely came from a free at the last event, before the program waited. */
        note_point(highest > state.highest_reading ? highest : resident,
                   state.last_reading ?: Py_MIN(state.checked_resident, resident));
        state.last_reading = state.highest_reading = 0;
    }
    if (journal) {
        journal_note_resident(is_measured ? 0 : resident);
        memcpy(&journal->memory, record,
               offsetof(MemoryRecord, points) + record->point_count * sizeof(int64_t));
    }
}

/* ---- Charges ---- */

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
    state.last_charged = context;
    return charge;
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
}

/* Adds growth of file-backed memory to the baseline, until one context's total reaches SMALLEST_FILE_CHARGE.
 * At that point the context's earlier growth is taken back out of the baseline, and returned so that it can
 * be charged. */
static int64_t
weigh_file_growth(Context *suspect, int64_t growth)
{
    if (growth <= 0) {
        return 0;
    }
    int64_t *sum = NULL;
    for (int i = 0; i < FILE_READERS && !sum; i++) {
        sum = state.file_readers[i].context == suspect ? &state.file_readers[i].growth : NULL;
    }
    if (!sum) {
        unsigned i = state.next_file_reader++ % FILE_READERS;
        state.file_readers[i].context = suspect;
        *(sum = &state.file_readers[i].growth) = 0;
    }
    int64_t earlier = *sum;
    if (earlier >= SMALLEST_FILE_CHARGE) {
        return 0;
    }
    *sum += growth;
    state.baseline += *sum < SMALLEST_FILE_CHARGE ? growth : -earlier;
    return *sum < SMALLEST_FILE_CHARGE ? 0 : earlier;
}

/* The resident memory that counted blocks and the core account for. mimalloc's mappings are not tracked, so
 * under it Python's share is estimated as its live bytes plus a quarter for the allocator's overhead. */
static int64_t
explained_by(const Footprint *footprint)
{
    int64_t python = heap_size() - accounts.live_bytes - state.charged;
    return footprint->held + footprint->own_at_most + (state.python_is_unseen ? python + python / 4 : 0);
}

/* Other threads keep running while pages are counted, so the resident size is read both before and after. To
 * err on the side of charging nothing, growth is judged by the smaller reading and shrinkage by the
 * larger. */
static int64_t
charge_unexplained(Resident before, Resident after, int64_t highest, const Footprint *footprint)
{
    Context *suspect = state.suspect;
    int64_t least = Py_MIN(before.total, after.total), most = Py_MAX(before.total, after.total), charged = 0;
    int64_t grown = least - state.resident.total + Py_MAX(state.small_growth, 0) +
                    weigh_file_growth(suspect, before.in_files - state.resident.in_files);
    int64_t explained = explained_by(footprint), known = state.baseline + state.charged + state.unattributed;
    int64_t unexplained = least - explained - known;
    int64_t smallest = suspect && suspect == state.last_charged ? SMALLEST_FURTHER_CHARGE : SMALLEST_CHARGE;
    /* If counted memory was released in the same interval, it hides an equal amount of other growth. Add it
     * back. */
    grown +=
        Py_MAX(explained_by(&state.footprint) - explained, 0) * (highest > state.resident.total + smallest);
    if (unexplained >= smallest) {
        /* Charge no more than the process really grew by. Any excess has another cause, such as a large free
         * that is still under way. */
        charged = grown >= smallest ? Py_MIN(unexplained, grown) : 0;
        state.unattributed += unexplained - charged;
        if (charged) {
            charge(suspect, charged);
        }
    }
    state.small_growth = unexplained < smallest ? unexplained : 0;

    /* Charge a spike that came and went between two measurements. To be sure that counted blocks did not
     * cause it, assume that every page which the allocators had at any time was resident. */
    const int64_t *untouched = state.footprint.untouched;
    int64_t at_worst = explained_by(&state.footprint) + extent.highest - state.extent +
                       untouched[PYTHON_BLOCK] + untouched[MALLOC_BLOCK] + state.footprint.untouched_in_heaps;
    at_worst = Py_MAX(at_worst + footprint->own_at_most - state.footprint.own_at_most, explained);
    int64_t spike =
        Py_MIN(highest - at_worst - known - Py_MAX(unexplained, 0), highest - state.resident.total);
    Estimate *passing = suspect && spike >= SMALLEST_FILE_CHARGE ? charge(suspect, spike) : NULL;
    if (passing) {
        change_live(passing, -spike);
        drop_if_empty(passing);
    }
    /* Release charges only now, because the spike was on top of the memory that has since been released. */
    if (most - explained - known <= -SMALLEST_FURTHER_CHARGE) {
        int64_t shrinkage = Py_MAX(highest, state.resident.total) - most;
        release(known + explained - most, shrinkage + Py_MAX(explained - explained_by(&state.footprint), 0));
    }
    return charged;
}

/* ---- Checks ---- */

static void
remember(Resident resident, Footprint footprint)
{
    state.resident = resident;
    state.footprint = footprint;
    state.extent = extent.highest = extent.now;
    state.suspect = NULL;
    state.suspect_growth = INT64_MIN;
}

/* Returns the resident size. If the program has released much memory, the core first releases the empty pages
 * of its indexes, which would otherwise add to the program's next peak. */
static Resident
resident_after_trimming(void)
{
    Resident now = resident_now();
    state.highest_since_trim = Py_MAX(Py_MAX(state.highest_since_trim, state.highest_reading), now.total);
    if (state.highest_since_trim - now.total < Py_MAX(now.total / FALL_BEFORE_TRIM, SMALLEST_FALL)) {
        return now;
    }
    footprint_trim_indexes();
    now = resident_now();
    state.highest_since_trim = now.total;
    return now;
}

int64_t
resident_check(Context *suspect, int64_t highest, bool is_for_readout)
{
    Resident now = resident_after_trimming();
    if (!now.total) {
        return 0;
    }
    int64_t mark = resident_high_water_mark(), charged = 0;
    highest = Py_MAX(Py_MAX(highest, now.total), mark > state.high_water_mark ? mark : 0);
    state.high_water_mark = mark;
    int64_t suspect_growth = highest - state.checked_resident - Py_MAX(extent.now - state.checked_extent, 0);
    if (suspect_growth > state.suspect_growth) {
        state.suspect_growth = suspect_growth, state.suspect = suspect;
    }
    int64_t change = Py_MAX(highest - state.resident.total, state.resident.total - now.total);
    bool is_measured = is_for_readout || change >= Py_MAX(state.footprint.examined / EXAMINED_PER_CHANGE,
                                                          SMALLEST_FURTHER_CHARGE);
    if (is_measured) {
        Footprint footprint = footprint_measure();
        if (memory_record.is_native) {
            charged = charge_unexplained(now, resident_now(), highest, &footprint);
        }
        remember(now, footprint);
    }
    record(now.total, highest, is_measured);
    state.counted_peak = is_measured ? rows.peak_bytes : state.counted_peak;
    state.checked_resident = now.total;
    state.checked_extent = extent.now;
    return charged;
}

void
resident_begin(void)
{
    Resident now = resident_now();
    state.opened_at = monotonic_ns();
    state.high_water_mark = resident_high_water_mark();
    state.checked_resident = now.total;
    state.python_is_unseen = allocator_is("mimalloc") || allocator_is("mimalloc_debug");
    remember(now, (Footprint){0});
    Measurements first = {.resident = now.total};
    memory_record = (MemoryRecord){.start = now.total, .peak = first, .end = first, .step_ns = timeline.step};
}

void
resident_begin_charging(void)
{
    resident_check(NULL, 0, true);
    memory_record.is_native = true;
    state.baseline = state.resident.total - explained_by(&state.footprint);
}

void
resident_end(void)
{
    VECTOR_CLEAR(state.charges);
    memset(&state, 0, sizeof state);
}

void
resident_before_eviction(void)
{
    state.last_charged = NULL;
    memset(state.file_readers, 0, sizeof state.file_readers);
    if (state.suspect) {
        context_weigh(state.suspect, 0, true);
    }
}

void
resident_renumber_rows(const RowId *new_ids)
{
    for (uint32_t i = 0; i < state.charges.count; i++) {
        state.charges.items[i].row = new_ids[state.charges.items[i].row];
    }
}
