#include "native/scheduler.h"
#include "native/accounts.h"
#include "native/footprint.h"
#include "native/lock.h"
#include "native/resident.h"
#include "platform/resident_size.h"
#include "native/watcher.h"
#include "ledger/pending.h"
#include "ledger/journal.h"
#include "ledger/series_recorder.h"
#include "platform/clock.h"
#include "platform/threads.h"

enum {
    /* Without a watcher, resident memory is checked at events on the general path, at most this often. */
    CHECK_INTERVAL_NS = 4000000,
    /* If the GIL's holder answers the watcher's request within this time, it was running Python code and not
     * a long C call. */
    PROMPT_ANSWER_NS = 200000,
    /* A worker that defers its watcher gets one after this much unexplained growth, since it then has
     * something to watch. */
    GROWTH_THAT_NEEDS_WATCHER = 16 << 20,
    /* Memory becomes resident through page faults. A thread with fewer than this since the last check is
     * unlikely to have caused the growth. */
    FEW_PAGE_FAULTS = 8,
};

bool is_counting_native;

static struct {
    /* Guarded by the native lock. */
    bool is_check_due, is_growing, is_call_queued;
    int64_t highest, asked_at;
    Context *last_library_call; /* since the last check */
    /* Guarded by the GIL. */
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
check_resident(Context *suspect, bool is_for_readout)
{
    int64_t charged = resident_check(suspect, state.highest, is_for_readout);
    state.charged += charged;
    state.is_growing |= charged > 0;
    state.is_check_due = false;
    state.highest = state.asked_at = 0;
    state.last_library_call = NULL;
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
            check_resident(suspect, false);
            state.is_growing = true; /* charge the rest of this call's growth to it too */
        }
    }
    gil_unblock(interpreter.main);
}

/* The watcher's callback. */
static int64_t
on_reading(WatcherEvent event, int64_t resident)
{
    native_lock();
    if (event == RESIDENT_HAS_CHANGED) {
        state.is_check_due = true;
        state.highest = Py_MAX(state.highest, resident);
        journal_note_resident(resident);
        resident_note_reading(resident);
    }
    if (state.is_check_due || accounts.events) {
        flush_if_gil_is_free();
    }
    if (state.is_check_due || accounts.events || event == WATCHER_WILL_SLEEP) {
        state.asked_at = state.asked_at || !state.is_check_due ? state.asked_at : monotonic_ns();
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

/* Chooses the context to charge with resident growth. `own` is the context of the GIL's holder. */
static Context *
suspect_of(PyThreadState *holder, Context *own)
{
    int64_t faults = page_faults_of_thread() - page_faults_seen;
    page_faults_seen += faults;
    Context *waiter = faults < FEW_PAGE_FAULTS ? busiest_waiter() : NULL;
    if (waiter) {
        return waiter;
    }
    /* A short library call has usually returned by the time that its growth is seen. So unless the holder was
     * in a long call just now, suspect the last library call. */
    bool was_in_long_call = state.asked_at && monotonic_ns() - state.asked_at > PROMPT_ANSWER_NS;
    if (!was_in_long_call && state.last_library_call) {
        return state.last_library_call;
    }
    return holder->interp == interpreter.main ? own : NULL;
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
    if (is_check_due) {
        bool is_ours = is_counting_native && holder->interp == interpreter.main;
        Context *own = is_ours ? context_of_gil_holder(holder) : NULL;
        bool is_rest_of_call = is_end_of_call && state.is_growing;
        state.is_growing = false;
        check_resident(is_rest_of_call ? own : suspect_of(holder, own), false);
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
        check_resident(context, false);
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
    check_resident(state.last_library_call ?: busiest_waiter(), true);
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
            check_resident(state.last_library_call ?: busiest_waiter(), true);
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
    resident_before_eviction();
}

void
native_after_eviction(const RowId *new_ids)
{
    if (new_ids) {
        accounts_renumber_rows(new_ids);
        resident_renumber_rows(new_ids);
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

void
scheduler_begin(void)
{
    native_lock();
    footprint_begin();
    resident_begin();
    state.main_thread = find_main_thread();
    native_unlock();
    fast_path_end_interruption();
    ledger.catch_up = on_event;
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
    state.highest = state.asked_at = 0;
    state.last_library_call = NULL;
    accounts_clear();
    waiters_clear();
    resident_end();
    footprint_end();
    native_unlock();
    ledger.catch_up = NULL;
}

void
scheduler_allow_watcher(bool is_allowed)
{
    state.is_watcher_barred = !is_allowed;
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
