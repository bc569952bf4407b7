#include "native/process_size.h"
#include "base/time_budget.h"
#include "ledger/journal.h"
#include "platform/page_states.h"
#include "platform/pages.h"
#include "platform/process.h"

enum {
    /* A slow reading is due when this part of the process's pages may have changed, and at least
     * SMALLEST_CHANGE. Copying a page takes a page fault, so the faults give a bound. */
    ROUTINE_PART = 32,
    READOUT_PART = 256,
    SMALLEST_CHANGE = 1 << 20,
    /* Other processes change what is shared too, with no fault here. So a readout trusts no older reading. */
    READOUT_AGE_NS = 1000000000,
    /* Readings take at most one part in TIME_PARTS of the time. But shared memory that reaches a new height
     * by one part in URGENT_PART of the process is read at once, or a later line would be charged with it. */
    TIME_PARTS = 50,
    URGENT_PART = 16,
};

static struct {
    bool may_share; /* whether anonymous pages may be shared */
    int walkers;
    unsigned forks_seen;
    /* These three never exceed what is resident, and INT64_MAX stands for all of that. */
    int64_t inherited, shared_anonymous, filled;
    /* As of the last slow reading. */
    int64_t read_at, page_faults, shared_memory, most_shared_memory, exclusive_shared_memory;
    bool is_filling; /* most of the shared memory that it had gained by then was its alone */
    TimeBudget budget;
} state;

static unsigned forks; /* written without the lock */

static void
after_fork_in_parent(void)
{
    __atomic_add_fetch(&forks, 1, __ATOMIC_RELAXED);
}

/* A coarse kernel never shows what is shared. So all that a fork began with is taken to stay shared. */
static void
inherit_from(int listed_id)
{
    state.inherited = state.shared_anonymous = rough_size_of(listed_id, &(LastSplit){0}).anonymous;
    page_states_inherit_from(listed_id);
}

static void
after_fork_in_child(void)
{
    state = (typeof(state)){.may_share = true, .inherited = INT64_MAX, .shared_anonymous = INT64_MAX};
    state.forks_seen = forks;
    state.read_at = monotonic_ns();
    if (kernel_is_coarse()) {
        resident_forget_split();
        inherit_from(0);
    }
}

bool
process_size_init(void)
{
    static bool is_registered;
    if (!is_registered) {
        state.inherited = process_is_fork() ? INT64_MAX : 0;
        state.may_share = state.inherited || process_has_children();
        if (kernel_is_coarse()) {
            state.shared_anonymous = state.may_share ? INT64_MAX : 0;
            state.inherited ? inherit_from(parent_process_id()) : (void)0;
        }
    }
    return call_around_forks(&is_registered, NULL, after_fork_in_parent, after_fork_in_child);
}

void
process_size_adopt(int64_t bytes)
{
    state.inherited = state.shared_anonymous = Py_MAX(state.inherited - bytes, 0);
}

void
process_size_note_walker(int change)
{
    state.walkers = Py_MAX(state.walkers + change, 0);
}

static bool
is_reading_due(const ProcessSize *size, int64_t shared_memory, bool is_for_readout)
{
    int64_t part = size->resident.anonymous / (is_for_readout ? READOUT_PART : ROUTINE_PART);
    int64_t faulted = (size->page_faults - state.page_faults) * page_size();
    bool is_old = (is_for_readout || !state.read_at) && monotonic_ns() > state.read_at + READOUT_AGE_NS;
    /* A walker shares the anonymous pages for a while, but maps none of the shared memory. */
    bool may_share = state.may_share && !state.walkers;
    bool is_due = llabs(shared_memory - state.shared_memory) >= SMALLEST_CHANGE ||
                  (may_share && faulted >= Py_MAX(part, SMALLEST_CHANGE)) ||
                  (is_old && !state.walkers && (may_share || shared_memory >= SMALLEST_CHANGE));
    bool is_urgent =
        shared_memory - state.most_shared_memory >= (size->resident.anonymous + shared_memory) / URGENT_PART;
    return is_due && (is_for_readout || is_urgent || budget_allows(&state.budget));
}

/* The kernel gives the shared bytes only for all sorts of page together. But a shared page adds at most half
 * of itself to the process's share, so each sort has between one and two times its share's shortfall. */
static void
take_slow_reading(const ProcessSize *size, int64_t shared_memory)
{
    int64_t began = monotonic_ns();
    Shares shares = shares_of(0);
    budget_spend(&state.budget, began, TIME_PARTS);
    int64_t shortfall = shares.anonymous ? size->resident.shared_memory - shares.shared_memory : 0;
    int64_t exclusive = shared_memory - Py_MIN(2 * Py_MAX(shortfall, 0), shared_memory);
    int64_t gained = Py_MAX(exclusive - state.exclusive_shared_memory, 0);
    state.filled = Py_MAX(state.filled + gained, exclusive);
    state.is_filling = gained && 2 * gained > shared_memory - state.shared_memory;
    if (shares.anonymous && !state.walkers) {
        shortfall = shares.whole_anonymous - shares.anonymous;
        int64_t rest = shares.written_and_shared - (shared_memory - exclusive);
        state.shared_anonymous = Py_MIN(Py_MAX(rest, shortfall), 2 * shortfall);
        state.inherited = Py_MIN(state.inherited, state.shared_anonymous);
    }
    if (!state.walkers) {
        state.may_share = shares.anonymous && state.shared_anonymous;
        state.read_at = began, state.page_faults = size->page_faults;
    }
    state.most_shared_memory = Py_MAX(state.most_shared_memory, shared_memory);
    state.shared_memory = shared_memory, state.exclusive_shared_memory = exclusive;
}

ProcessSize
process_size_now(bool is_for_readout)
{
    if (is_for_readout) {
        resident_forget_split();
    }
    ProcessSize size = {resident_now(), .journal = journal_size(), .page_faults = page_faults_of_process()};
    int64_t anonymous = size.resident.anonymous,
            in_memory = journal_is_in_memory() && !kernel_is_coarse() ? size.journal : 0;
    int64_t shared_memory = Py_MAX(size.resident.shared_memory - in_memory, 0);
    if (!anonymous) {
        return (ProcessSize){0};
    }
    if (state.forks_seen != PEEK(forks)) {
        state.forks_seen = PEEK(forks);
        state.may_share = true, state.shared_anonymous = INT64_MAX;
    }
    if (!kernel_is_coarse() && is_reading_due(&size, shared_memory, is_for_readout)) {
        take_slow_reading(&size, shared_memory);
    }
    size.inherited = state.inherited = Py_MIN(state.inherited, anonymous);
    state.filled = Py_MIN(state.filled, shared_memory);
    int64_t filled_since = state.is_filling ? Py_MAX(shared_memory - state.most_shared_memory, 0) : 0;
    size.filled = state.filled + filled_since;
    state.shared_anonymous = Py_MIN(state.shared_anonymous, anonymous);
    state.exclusive_shared_memory = Py_MIN(state.exclusive_shared_memory, shared_memory);
    size.made = anonymous + size.resident.swapped + size.filled;
    size.borrowed = size.inherited + shared_memory - size.filled;
    int64_t exclusive = state.exclusive_shared_memory + filled_since;
    size.shared = Py_MAX(state.shared_anonymous + shared_memory - exclusive, size.borrowed);
    size.shares_anonymous = state.shared_anonymous;
    size.file_backed = Py_MAX(size.resident.files - (size.journal - in_memory), 0);
    return size;
}
