#include "native/scheduler.h"
#include "native/accounts.h"
#include "native/estimates.h"
#include "native/family.h"
#include "native/lock.h"
#include "native/resident.h"
#include "platform/resident_size.h"
#include "native/watcher.h"
#include "ledger/pending.h"
#include "ledger/journal.h"
#include "ledger/samples.h"
#include "ledger/series_recorder.h"
#include "platform/clock.h"
#include "platform/threads.h"

enum {
    /* Without a watcher, resident memory is checked at events on the general path, at most this often. */
    CHECK_INTERVAL_NS = 4000000,
    /* If the GIL's holder answers the watcher's request within this time, it was running Python code and not
     * a long C call. For the main thread it is CPU time, since a call that only sleeps makes no memory. */
    PROMPT_ANSWER_NS = 200000,
    /* A worker that defers its watcher gets one after this much unexplained growth, since it then has
     * something to watch. */
    GROWTH_THAT_NEEDS_WATCHER = 16 << 20,
    /* Memory becomes resident through page faults. A thread with fewer than this since the last check is
     * unlikely to have caused the growth. */
    FEW_PAGE_FAULTS = 8,
    /* Freeing less than one part in this many of the footprint does not end a peak, within its precision. */
    RELEASE_PARTS = 128,
    SMALLEST_RELEASE_READ = 2 << 20, /* resident.c takes no smaller fall for a peak that has passed */
};

bool is_counting_native;

static struct {
    /* Guarded by the native lock. */
    bool is_check_due, is_growing, is_call_queued;
    bool has_new_reading; /* the watcher has seen a change since the rows were last offered for the peak */
    int64_t asked_at, main_cpu_when_asked;
    unsigned long main_native_id;
    Context *last_library_call; /* since the last check */
    /* Guarded by the GIL. */
    bool has_new_peak, is_peak_unreleased; /* of the heap: since the last offer, and since the last release */
    bool defers_watcher, is_watcher_barred, wants_watcher;
    int64_t charged;
    const PyThreadState *main_thread; /* only compared, never dereferenced */
} state;

static THREAD_LOCAL int64_t page_faults_seen;

static bool
can_change_rows(void)
{
    return ledger.on && !memory_exhausted;
}

static void
check_resident(Context *suspect, CheckReason reason)
{
    int64_t charged = resident_check(suspect, reason);
    state.charged += charged;
    state.is_growing |= charged > 0;
    state.is_check_due = state.has_new_reading = state.has_new_peak = false;
    state.asked_at = 0;
    state.last_library_call = NULL;
}

static void
ask_for_check(void)
{
    state.is_check_due = true;
    fast_path_interrupt();
}

/* A C call can fill the heap and empty it again with no check in between, so a flush offers the rows too. */
static void
offer_rows_if_due(void)
{
    bool is_due = state.has_new_peak || state.has_new_reading;
    if (is_due && can_change_rows() && resident_offer_rows(state.has_new_reading)) {
        ask_for_check();
    }
    state.has_new_peak = state.has_new_reading = false;
}

static void
after_peak_of_heap(void)
{
    samples_note_heap_peak();
    state.has_new_peak = state.is_peak_unreleased = true;
    if (!native_thread.depth) { /* or else this thread may have the lock, and a flush is about to follow */
        int saved_errno = errno;
        native_lock();
        offer_rows_if_due();
        native_unlock();
        errno = saved_errno;
    }
}

/* ---- By a thread without the GIL ---- */

static int on_return_of_call(void *unused);

static void
ask_gil_holder(void)
{
    fast_path_interrupt();
    /* Interrupting the fast path is not enough. A C call can return without allocating, and the next event
     * would then blame a later line. A pending call runs as soon as the C call returns. */
    if (!state.is_call_queued) {
        state.is_call_queued =
            call_soon_in_main_thread(interpreter.main, state.main_thread, on_return_of_call);
    }
}

static void
flush_if_gil_is_free(void)
{
    if (!gil_block_if_free(interpreter.main)) {
        return;
    }
    if (can_change_rows()) {
        series_tick();
        accounts_flush(NULL);
        Context *suspect = state.is_check_due && !accounts.needs_gil_holder ? busiest_waiter() : NULL;
        if (suspect) {
            check_resident(suspect, ROUTINE);
            state.is_growing = true; /* charge the rest of this call's growth to it too */
        }
    }
    gil_unblock(interpreter.main);
}

/* The watcher's callback. */
static int64_t
on_reading(WatcherEvent event, RoughSize size)
{
    native_lock();
    if (event == RESIDENT_HAS_CHANGED) {
        state.is_check_due = state.has_new_reading = true;
        resident_note_reading(size);
    }
    if (state.is_check_due || accounts.events) {
        flush_if_gil_is_free();
    }
    if (state.is_check_due && !state.asked_at) {
        state.asked_at = monotonic_ns(), state.main_cpu_when_asked = thread_cpu_ns(state.main_native_id);
    }
    if (state.is_check_due || accounts.events || event == WATCHER_WILL_SLEEP) {
        ask_gil_holder();
    }
    native_unlock();
    bool is_overdue;
    int64_t time_left = timeline_time_left(&is_overdue);
    if (is_overdue) {
        fast_path_interrupt();
    }
    return time_left;
}

void
flush_after_event(PyThreadState *holder, bool is_large)
{
    if (holder && !thread_activity.own_work) {
        if (can_change_rows()) {
            series_tick();
            accounts_flush(holder);
        }
        return;
    }
    /* The first event since a flush, where a resize counts as two. */
    if (accounts.events == 1 || accounts.events == 2) {
        PyGILState_GetThisThreadState() && !busiest_waiter() ? ask_gil_holder() : fast_path_interrupt();
        watcher_wake();
    }
    if (!holder && (is_large || accounts.events % EVENTS_BETWEEN_FLUSHES == 0)) {
        flush_if_gil_is_free();
    }
}

/* ---- By the GIL's holder ---- */

void
scheduler_note_library_call(Context *context)
{
    state.last_library_call = context;
    watcher_wake();
}

static bool
was_in_long_call(const PyThreadState *holder)
{
    if (!state.asked_at || monotonic_ns() - state.asked_at <= PROMPT_ANSWER_NS) {
        return false;
    }
    return holder->native_thread_id != state.main_native_id ||
           thread_cpu_ns(state.main_native_id) - state.main_cpu_when_asked > PROMPT_ANSWER_NS;
}

/* Chooses the context to charge with resident growth. `own` is the context of the GIL's holder, or NULL
 * during the profiler's own work. */
static Context *
suspect_of(PyThreadState *holder, Context *own)
{
    int64_t faults = page_faults_of_thread() - page_faults_seen;
    page_faults_seen += faults;
    Context *waiter = faults < FEW_PAGE_FAULTS || !own ? busiest_waiter() : NULL;
    if (waiter) {
        return waiter;
    }
    /* A short library call has usually returned by the time that its growth is seen. So unless the holder was
     * in a long call just now, suspect the last library call. */
    if (state.last_library_call && !(own && was_in_long_call(holder))) {
        return state.last_library_call;
    }
    return holder->interp == interpreter.main ? own : NULL;
}

static Context *
own_suspect(PyThreadState *holder)
{
    return is_counting_native && holder->interp == interpreter.main ? context_of_gil_holder(holder) : NULL;
}

/* Whether a peak may end with the release of this many bytes. Call it with the GIL held or blocked. */
static bool
may_end_peak(size_t size)
{
    bool was_at_peak = state.is_peak_unreleased;
    state.is_peak_unreleased = false;
    return was_at_peak || ((int64_t)size >= memory_record.end.footprint / RELEASE_PARTS &&
                           size >= SMALLEST_ESTIMATE && resident_may_have_grown());
}

void
check_before_release(PyThreadState *holder, size_t size)
{
    if (holder ? thread_activity.own_work : !gil_block_if_free(interpreter.main)) {
        /* The rows are out of reach, so keep the size for the next check. */
        if (size >= SMALLEST_RELEASE_READ) {
            resident_note_reading(rough_size_now());
            state.has_new_reading = true;
            ask_for_check();
        }
        return;
    }
    if (can_change_rows()) {
        accounts_flush(holder);
        Context *suspect = holder ? NULL : busiest_waiter();
        if (may_end_peak(size)) {
            suspect = holder ? suspect_of(holder, own_suspect(holder)) : suspect;
            holder || suspect ? check_resident(suspect, BEFORE_RELEASE) : (void)resident_offer_rows(true);
        }
    }
    if (!holder) {
        gil_unblock(interpreter.main);
    }
}

static void
before_python_release(size_t size)
{
    if (!native_thread.depth && attached_thread()) {
        int saved_errno = errno;
        native_lock();
        check_before_release(attached_thread(), size);
        native_unlock();
        errno = saved_errno;
    }
}

static void
update_watcher(void)
{
    if (state.defers_watcher && !state.wants_watcher && is_counting_native) {
        state.wants_watcher = state.charged >= GROWTH_THAT_NEEDS_WATCHER || has_other_threads();
    }
    bool is_wanted = is_counting_native && state.wants_watcher && !state.is_watcher_barred;
    if (is_wanted && !watcher_is_running()) {
        state.wants_watcher = watcher_start(on_reading);
    }
    else if (!is_wanted && watcher_is_running()) {
        watcher_stop();
    }
    timeline_has_timer = watcher_is_running();
    if (timeline_needs_clock()) {
        fast_path_close();
    }
    ledger.catch_up_at = watcher_is_running() ? 0 : coarse_monotonic_ns() + CHECK_INTERVAL_NS;
}

static bool
is_time_for_check(void)
{
    return state.is_check_due || (ledger.catch_up_at && coarse_monotonic_ns() >= ledger.catch_up_at);
}

/* Does the work that other threads have left for the GIL's holder: flushes the accounts, and checks resident
 * memory if that is due. */
static void
catch_up(bool is_end_of_call)
{
    PyThreadState *holder = attached_thread();
    if (native_thread.depth || !holder) { /* looking up a context can allocate, and so re-enter here */
        return;
    }
    fast_path_end_interruption();
    native_lock();
    bool is_check_due = is_time_for_check() || (is_end_of_call && state.is_growing);
    accounts_flush(holder);
    state.main_native_id = holder == state.main_thread ? holder->native_thread_id : state.main_native_id;
    /* The profiler's thread cannot tell which line is running, so it leaves the check to the program's. */
    is_check_due &= !(thread_activity.own_work && holder != state.main_thread && watcher_is_running());
    if (is_check_due) {
        Context *own = own_suspect(holder);
        bool is_rest_of_call = is_end_of_call && state.is_growing;
        state.is_growing = false;
        check_resident(is_rest_of_call ? own : suspect_of(holder, own), ROUTINE);
        state.is_growing &= !is_end_of_call;
    }
    if (state.is_growing && !state.is_call_queued && holder == state.main_thread) {
        state.is_call_queued = call_soon_in_main_thread(interpreter.main, holder, on_return_of_call);
    }
    native_unlock();
    watcher_wake();
    if (is_check_due) {
        update_watcher();
    }
    series_tick(); /* the interruption may have come from the timeline's timer */
}

static void
on_event(void)
{
    catch_up(false);
}

static int
on_return_of_call(void *Py_UNUSED(unused))
{
    native_lock();
    state.is_call_queued = false;
    native_unlock();
    if (can_change_rows() && ledger.catch_up) {
        if (pending_is_trusted()) {
            ledger_commit();
        }
        catch_up(true);
    }
    return 0;
}

void
flush_after_wait(PyThreadState *holder, Context *context)
{
    if (!can_change_rows() || thread_activity.own_work) {
        return;
    }
    accounts_flush(holder);
    if (context && (is_time_for_check() || state.is_growing)) {
        check_resident(context, ROUTINE);
        state.is_growing = false;
        /* With no watcher running, have the next event check whether one is needed. */
        if (ledger.catch_up_at) {
            fast_path_interrupt();
        }
    }
    state.last_library_call = context ?: state.last_library_call;
}

void
flush_for_readout(void)
{
    native_lock();
    accounts_flush(attached_thread());
    check_resident(state.last_library_call ?: busiest_waiter(), FOR_READOUT);
    memory_exhausted |= accounts.has_lost_blocks;
    native_unlock();
}

void
flush_for_new_window(void)
{
    native_lock();
    if (can_change_rows()) {
        accounts_flush(attached_thread());
        if (is_counting_native) {
            check_resident(state.last_library_call ?: busiest_waiter(), FOR_READOUT);
        }
    }
    accounts_close_all();
    native_unlock();
}

void
native_before_eviction(void)
{
    native_lock();
    if (can_change_rows()) {
        accounts_flush(attached_thread());
    }
    accounts_close_all();
    state.last_library_call = NULL;
    waiters_keep_names();
    estimates_before_eviction();
}

void
native_after_eviction(const RowId *new_ids)
{
    if (new_ids) {
        accounts_renumber_rows(new_ids);
        estimates_renumber_rows(new_ids);
    }
    native_unlock();
}

/* ---- Switching ---- */

static const PyThreadState *
find_main_thread(void)
{
    /* The main thread is the oldest, and the oldest is last in the list. */
    PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter.main);
    while (PyThreadState_Next(thread)) {
        thread = PyThreadState_Next(thread);
    }
    return thread;
}

/* Without a watcher, nothing else would notice a heap that grows below its earlier peak. */
static void
after_new_arena(void)
{
    if (PEEK(ledger.catch_up_at)) {
        fast_path_interrupt();
    }
}

void
scheduler_begin(void)
{
    native_lock();
    accounts_at_highest = offer_rows_if_due;
    heap_pages_begin(after_new_arena);
    resident_begin();
    state.main_thread = find_main_thread();
    state.main_native_id = state.main_thread->native_thread_id;
    native_unlock();
    fast_path_end_interruption();
    ledger.catch_up = on_event;
    ledger.before_release = before_python_release;
    rows.after_peak = after_peak_of_heap;
    update_watcher();
}

void
scheduler_begin_native(void)
{
    native_lock();
    resident_begin_charging();
    is_counting_native = true;
    native_unlock();
    state.wants_watcher = !state.defers_watcher;
    state.charged = 0;
    update_watcher();
}

void
scheduler_end(void)
{
    watcher_stop();
    native_lock();
    is_counting_native = state.is_check_due = state.is_growing = false;
    state.has_new_reading = state.has_new_peak = state.is_peak_unreleased = false;
    state.asked_at = 0;
    state.last_library_call = NULL;
    accounts_clear();
    waiters_clear();
    resident_end();
    heap_pages_end();
    native_unlock();
    ledger.catch_up = NULL;
    ledger.before_release = NULL;
    rows.after_peak = NULL;
}

void
scheduler_before_fork(void)
{
    native_lock();
    if (can_change_rows()) {
        resident_before_fork();
    }
    native_unlock();
}

bool
scheduler_join_family(const char *path)
{
    native_lock();
    bool is_open = family_open(path);
    if (is_open && can_change_rows()) {
        resident_offer_rows(true);
        resident_join_family();
    }
    native_unlock();
    return is_open;
}

void
scheduler_leave_family(void)
{
    native_lock();
    can_change_rows() ? resident_leave_family() : family_leave();
    native_unlock();
}

void
scheduler_allow_watcher(bool is_allowed)
{
    state.is_watcher_barred = !is_allowed;
    if (!is_allowed) {
        scheduler_before_fork();
    }
    if (ledger.on) {
        update_watcher();
    }
}

void
scheduler_defer_watcher(void)
{
    state.defers_watcher = true;
    state.wants_watcher = false;
    native_lock();
    state.is_call_queued = false; /* a fork's child may or may not have inherited the pending call */
    native_unlock();
    scheduler_allow_watcher(true);
}
