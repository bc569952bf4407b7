#include "native/resident.h"
#include "native/accounts.h"
#include "native/estimates.h"
#include "native/lock.h"
#include "native/peak_rows.h"
#include "ledger/block_index.h"
#include "ledger/journal.h"
#include "platform/clock.h"
#include "platform/pages.h"
#include "platform/process.h"

enum {
    MEGABYTE = 1 << 20,
    /* A survey takes time in proportion to the address space that it examines. So the next one waits until
     * the size has changed by one part in this many of that space, or less if a peak is about to end. */
    EXAMINED_PARTS = 32,
    EXAMINED_PARTS_AT_PEAK = 128,
    /* The indexes are trimmed once the process has shrunk by a quarter of its remaining size, and by at least
     * SMALLEST_FALL. Trimming scans every leaf, so it is not worth doing for less. */
    FALL_BEFORE_TRIM = 4,
    SMALLEST_FALL = 32 * MEGABYTE,
    /* The kernel's counters are approximate, so a size only this much higher is no peak of its own. */
    SMALLEST_PASSED = 2 * MEGABYTE,
    /* A fork that Python was not told of is noticed late, when the growth is mostly the program's. */
    MOST_CLAIMED_AFTER_FORK = 4 * MEGABYTE,
};

MemoryRecord memory_record;
static int64_t own_modules, size_at_load; /* the latter is 0 in a fork's child */

static struct {
    int64_t opened_at, inherited_at_start, highest_since_trim;
    /* The last reading, and the one at the last check, with the allocators' address space then. */
    ProcessSize size, checked;
    int64_t heap_at_reading, checked_extent;
    /* The highest of the watcher's readings since the last check, and its last footprint. 0 without any. */
    RoughSize highest;
    int64_t last_footprint;
    /* The last measurement of the allocators' pages, with the size and their address space then. */
    HeapPages pages;
    int64_t measured_size, measured_extent, surveyed_size;
    int64_t passed; /* during a check, by how much the process was larger since the one before */
} state;

/* ---- The record ---- */

/* Adds a reading to the timeline. Any steps since the previous point are filled with `meanwhile`. */
static void
note_point(int64_t footprint, int64_t meanwhile)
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
    record->points[index] = Py_MAX(record->points[index], footprint);
}

MemoryRecord
memory_record_copy(void)
{
    native_lock();
    MemoryRecord copy = memory_record;
    native_unlock();
    return copy;
}

/* While the profiler is off, the tables are too small to matter, except on a coarse kernel. */
static int64_t
table_bytes(void)
{
    return !state.opened_at && kernel_is_coarse() ? heap_pages_mapped_tables() : state.pages.tables_at_least;
}

static int64_t
own_bytes(void)
{
    int64_t grown = state.opened_at ? pools_used_bytes() - state.pages.in_pools : 0;
    return Py_MAX(own_modules + state.pages.own_objects + table_bytes() + grown, 0);
}

/* The measurements of the last reading, or of when the process was larger than that by `passed`. */
static Measurements
measurements(int64_t passed)
{
    const ProcessSize *size = &state.size;
    int64_t made = size->made + passed, own = Py_MIN(own_bytes(), made - size->inherited);
    /* Growth since the pages were measured counts as the allocators', as far as they took address space. */
    int64_t unmeasured = Py_MIN(made - state.measured_size, extent.highest - state.measured_extent);
    return (Measurements){
        .footprint = made - size->inherited - own,
        .own = own + size->journal,
        .file_backed = size->file_backed,
        .borrowed = size->borrowed,
        .tables = state.pages.tables_at_least,
        .shared = size->shared,
        .copied = state.inherited_at_start - size->inherited,
        .counted = heap_size(),
        .held = state.pages.held + Py_MAX(unmeasured, 0),
        .untouched_in_heaps = state.pages.untouched_in_heaps,
    };
}

static void
offer(int64_t passed)
{
    int64_t level = state.size.resident.anonymous + state.size.filled + passed;
    peak_rows_offer(&memory_record, measurements(passed), level, state.size.page_faults);
}

static void
offer_highest(void)
{
    offer(state.passed);
}

static void
write_to_journal(void)
{
    if (journal) {
        memcpy(&journal->memory, &memory_record,
               offsetof(MemoryRecord, points) + memory_record.point_count * sizeof(int64_t));
        journal->memory.is_coarse = memory_record.is_coarse;
    }
}

void
resident_note_reading(RoughSize reading)
{
    int64_t growth = reading.anonymous - state.checked.resident.anonymous;
    int64_t footprint = Py_MAX(memory_record.end.footprint + growth, 1);
    if (!reading.anonymous) {
        return;
    }
    if (memory_record.step_ns) {
        note_point(footprint, state.last_footprint ?: memory_record.end.footprint);
    }
    journal_note_footprint(state.last_footprint = footprint);
    state.highest.anonymous = Py_MAX(state.highest.anonymous, reading.anonymous);
    state.highest.mapped = Py_MAX(state.highest.mapped, reading.mapped);
}

/* ---- Readings ---- */

static int64_t
mapped_in(const ProcessSize *size)
{
    return size->resident.files + size->resident.shared_memory;
}

/* Returns by how much the anonymous memory was larger at some time since the last check. The kernel's mark
 * includes mapped files, which are taken to have been at the most that was seen of them. The
 * core's own tables do not count. */
static int64_t
passed_since_check(void)
{
    int64_t mark = state.size.resident.high_water_mark, highest = state.highest.anonymous;
    if (mark > state.checked.resident.high_water_mark) {
        int64_t mapped =
            Py_MAX(Py_MAX(mapped_in(&state.size), mapped_in(&state.checked)), state.highest.mapped);
        highest = Py_MAX(highest, mark - mapped);
    }
    int64_t passed = highest - state.size.resident.anonymous - pools_passed_bytes(false);
    return passed >= SMALLEST_PASSED ? passed : 0;
}

static bool
read_size(bool is_for_readout)
{
    ProcessSize size = process_size_now(is_for_readout);
    state.size = size.made ? size : state.size;
    state.heap_at_reading = heap_size();
    return size.made;
}

static void
measure_pages(void)
{
    state.pages = heap_pages_measure();
    state.measured_size = state.size.made, state.measured_extent = extent.now;
    family_post(state.size, own_bytes());
}

static Survey
survey(void)
{
    measure_pages();
    state.surveyed_size = state.size.made;
    int64_t after = state.size.made + resident_now().anonymous - state.size.resident.anonymous;
    return (Survey){state.size.made, after, state.size.made + state.passed, state.pages};
}

/* Whether the size is, or has been, far from `since`: by one of so many parts of what a survey examines. */
static bool
has_moved(int64_t since, int64_t passed, int parts)
{
    int64_t change = Py_MAX(state.size.made + passed - since, since - state.size.made);
    return change >= Py_MAX(state.pages.examined / parts, SMALLEST_ESTIMATE);
}

/* If the program has released much memory, releases the empty pages of the indexes, which would otherwise add
 * to the program's next peak. */
static void
trim_after_fall(void)
{
    state.highest_since_trim = Py_MAX(state.highest_since_trim, state.size.made + state.passed);
    if (state.highest_since_trim - state.size.made >=
        Py_MAX(state.size.made / FALL_BEFORE_TRIM, SMALLEST_FALL)) {
        heap_pages_trim_indexes();
        read_size(false);
        measure_pages();
        state.highest_since_trim = state.size.made;
    }
}

/* ---- Checks ---- */

static void
record_check(int64_t highest)
{
    Measurements now = measurements(0);
    if (memory_record.step_ns) {
        /* If the watcher took no reading between two checks, a fall is dated to the start of the gap. It most
         * likely came from a free at the last event, before the program waited. A height that the watcher saw
         * is in the timeline already. */
        bool was_seen =
            state.highest.anonymous + SMALLEST_PASSED > state.size.resident.anonymous + state.passed;
        note_point(was_seen ? now.footprint : highest,
                   state.last_footprint ?: Py_MIN(memory_record.end.footprint, now.footprint));
    }
    memory_record.end = now;
    int64_t passed_files =
        Py_MAX(state.highest.mapped - mapped_in(&state.size), 0) * !state.checked.resident.shared_memory;
    memory_record.most_file_backed = Py_MAX(memory_record.most_file_backed, now.file_backed + passed_files);
    journal_note_footprint(0);
    write_to_journal();
    pools_passed_bytes(true);
    state.checked = state.size, state.checked_extent = extent.now;
    state.highest = (RoughSize){0}, state.last_footprint = state.passed = 0;
}

int64_t
resident_check(Context *suspect, CheckReason reason)
{
    if (!read_size(reason == FOR_READOUT)) {
        return 0;
    }
    state.passed = passed_since_check();
    int64_t growth = state.size.made + state.passed - state.checked.made, charged = 0;
    estimates_suspect(suspect, growth - Py_MAX(extent.now - state.checked_extent, 0));
    bool ends_peak = reason == BEFORE_RELEASE && is_near_peak(&memory_record, measurements(0).footprint);
    bool is_surveyed =
        reason == FOR_READOUT ||
        has_moved(state.surveyed_size, state.passed, ends_peak ? EXAMINED_PARTS_AT_PEAK : EXAMINED_PARTS);
    Survey found = is_surveyed ? survey() : (Survey){0};
    if (reason != ROUTINE || state.passed) {
        family_post(state.size, own_bytes());
        family_look(state.passed, reason == FOR_READOUT ? measurements(0).copied : 0);
    }
    if (is_surveyed && memory_record.is_native) {
        charged = estimates_update(found, offer_highest);
    }
    else {
        offer_highest();
    }
    if (reason == FOR_READOUT) {
        peak_rows_find_untouched(state.size.page_faults, true);
    }
    int64_t highest = measurements(state.passed).footprint;
    trim_after_fall();
    record_check(highest);
    return charged;
}

bool
resident_offer_rows(bool must_read)
{
    if ((must_read || llabs(heap_size() - state.heap_at_reading) >= SMALLEST_ESTIMATE / 2) &&
        !read_size(false)) {
        return false;
    }
    int64_t passed = passed_since_check();
    /* A check normally measures the pages first, so this waits for twice the change. */
    if (has_moved(state.measured_size, passed, EXAMINED_PARTS / 2)) {
        measure_pages();
        state.measured_size += passed;
    }
    offer(passed);
    write_to_journal();
    return has_moved(state.surveyed_size, passed, EXAMINED_PARTS);
}

bool
resident_may_have_grown(void)
{
    return page_faults_of_process() != state.checked.page_faults ||
           family_peak().at_ns > memory_record.joint_ns;
}

SizeReading
resident_read(bool is_thorough)
{
    ProcessSize size = process_size_now(is_thorough);
    int64_t own = Py_MIN(own_bytes(), size.made - size.inherited);
    return (SizeReading){
        .footprint = size.made - size.inherited - own,
        .own = own,
        .file_backed = size.file_backed + size.journal,
        .borrowed = size.borrowed,
        .inherited = size.inherited,
        .shared = size.shared,
        .tables = table_bytes(),
        .explained = ledger.on ? peak_rows_explained() : 0,
        .high_water_mark = kernel_is_coarse() ? most_resident_ever() : size.resident.high_water_mark,
        .is_coarse = kernel_is_coarse(),
    };
}

/* ---- Beginning and ending ---- */

void
resident_join_family(void)
{
    memory_record.has_family = family_join(state.size, own_bytes(), peak_rows_so_far(&memory_record));
    offer(0);
    write_to_journal();
}

void
resident_leave_family(void)
{
    family_leave();
    offer(0);
    write_to_journal();
}

static void
start_record(void)
{
    state.inherited_at_start = state.size.inherited;
    Measurements first = measurements(0);
    memory_record.start_resident = first.footprint + first.own + first.file_backed + first.borrowed;
    memory_record.start_footprint = first.footprint;
    memory_record.peak = memory_record.end = first;
    peak_rows_clear();
    offer(0);
}

void
resident_begin(void)
{
    state.opened_at = monotonic_ns();
    estimates_prepare();
    read_size(true);
    measure_pages();
    pools_passed_bytes(true);
    state.checked = state.size, state.surveyed_size = state.size.made;
    memory_record = (MemoryRecord){
        .opened_ns = wall_clock_ns(), .step_ns = timeline.step, .is_coarse = kernel_is_coarse()};
    family_forget_peak();
    start_record();
    resident_join_family();
}

void
resident_begin_charging(void)
{
    resident_check(NULL, ROUTINE);
    memory_record.is_native = true;
    estimates_begin(survey());
}

void
resident_end(void)
{
    family_leave();
    estimates_end();
    memset(&state, 0, sizeof state);
}

void
resident_before_fork(void)
{
    if (large_blocks.used || large_malloc_blocks.used) {
        peak_rows_find_untouched(page_faults_of_process(), false);
        touched_note_fork(&large_blocks);
        touched_note_fork(&large_malloc_blocks);
    }
    heap_pages_note_fork();
}

void
resident_claim_growth(bool is_on)
{
    own_modules = 0;
    if (read_size(true)) {
        int64_t tables = is_on ? own_bytes() : table_bytes();
        own_modules = Py_MAX(state.size.made - state.size.inherited - size_at_load - tables, 0);
        own_modules = size_at_load ? own_modules : Py_MIN(own_modules, MOST_CLAIMED_AFTER_FORK);
    }
    if (is_on) {
        family_post(state.size, own_bytes());
        start_record();
    }
}

void
resident_claim_threads_pages(int64_t more)
{
    static THREAD_LOCAL int64_t faults_seen;
    static int64_t touched, claimed;
    int64_t faults = page_faults_of_thread();
    touched += (faults - faults_seen) * page_size();
    /* Copying a shared page is a fault too. It adds to a fork's footprint, but not to its parent's. */
    int64_t grown = Py_MAX(resident_now().anonymous - size_at_load, 0);
    int64_t own = process_is_fork() ? touched : Py_MIN(touched, grown);
    own_modules += own - claimed + more;
    claimed = own, faults_seen = faults;
}

static void
forget_own_modules(void)
{
    own_modules = size_at_load = 0; /* the child only borrows them */
    if (kernel_is_coarse()) { /* the child counts its tables as its own, so they must not be borrowed too */
        process_size_adopt(heap_pages_mapped_tables());
    }
}

bool
resident_init(void)
{
    static bool is_registered;
    size_at_load = is_registered ? size_at_load : resident_now().anonymous - table_bytes();
    return process_size_init() && call_around_forks(&is_registered, NULL, NULL, forget_own_modules);
}
