#include "native/family.h"
#include "base/time_budget.h"
#include "platform/mapped_file.h"
#include "platform/process.h"

enum {
    /* A further process counts for itself, and its peak is not matched with the others'. */
    MAX_MEMBERS = 1024,
    MILLISECOND = 1000000,
    /* A lock that is held for this long is taken to be a dead process's. */
    BOARD_PATIENCE_NS = 200 * MILLISECOND,
    LOCK_POLL_NS = 50000,
    /* Workers often free their memory together, and one that went ahead would be missed by another's look. */
    WAIT_BEFORE_RELEASE_NS = 10 * MILLISECOND,
    /* The watcher looks less and less often while the sum stands still. */
    SHORTEST_WAIT_NS = 5 * MILLISECOND,
    LONGEST_WAIT_NS = 250 * MILLISECOND,
    /* Looks and rounds each take one part in so many of the time. Rounds that find nothing new get rarer. */
    LOOK_PARTS = 50,
    BUSY_ROUND_PARTS = 25,
    IDLE_ROUND_PARTS = 200,
    /* A new peak, and a round's news, are at least this part of the sum. */
    NOTABLE_PART = 200,
    /* Shares of shared memory add up only if no more than this was mapped or unmapped while they were read.
     */
    STILL_BYTES = 2 << 20,
    /* A program's own thread takes a round only up to this size, which holds it up for about 80 ms. */
    LARGEST_OWN_ROUND_MEGABYTES = 4096,
};

/* As BOARD_PATIENCE_NS, for the lock of a round. It is too large for an enum. */
#define ROUND_PATIENCE_NS (INT64_C(60000) * MILLISECOND)

/* What a process counts for, and its sizes when that was found. */
typedef struct {
    struct {
        int64_t share, whole;
    } anonymous;
    struct {
        int64_t share, filled, mapped;
    } shared_memory;
} Base;

typedef struct {
    int id; /* 0 if the place is free */
    int64_t own, filled;
    Base base, next_base;
    LastSplit split;
    int64_t level, level_at_peak; /* see JointPeak */
} Member;

/* Any process of the program can write to it, so `count` is never trusted to be in range. */
typedef struct {
    int64_t locked_at, round_locked_at;
    uint64_t process_list; /* see listed_process_id() */
    int64_t peak_ns, peak_footprint;
    int64_t last_sum, looked_at, round_due_at, round_parts;
    TimeBudget looks, own_rounds;
    unsigned count, changes; /* the places that were ever used; how often a process has come or gone */
    Member members[MAX_MEMBERS];
} Board;

static Board *board;
static Member *self;
static JointPeak last_peak;

#define EACH_MEMBER(member)                                                                                  \
    for (Member *member = board->members; member < board->members + Py_MIN(PEEK(board->count), MAX_MEMBERS); \
         member++)                                                                                           \
        if (PEEK(member->id))

static RoughSize
size_of(Member *member)
{
    return rough_size_of(PEEK(member->id), &member->split);
}

static bool
try_lock(int64_t *locked_at, int64_t patience)
{
    int64_t now = monotonic_ns(), seen = PEEK(*locked_at);
    return (!seen || llabs(now - seen) > patience) &&
           __atomic_compare_exchange_n(locked_at, &seen, now, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED);
}

/* Tries again after each `poll_ns`, for up to `wait_ns`. */
static bool
wait_for_lock(int64_t *locked_at, int64_t patience, int64_t wait_ns, long poll_ns)
{
    for (int64_t began = monotonic_ns(); !try_lock(locked_at, patience); pause_for(poll_ns)) {
        if (monotonic_ns() - began >= wait_ns) {
            return false;
        }
    }
    return true;
}

static void
unlock(int64_t *locked_at)
{
    __atomic_store_n(locked_at, 0, __ATOMIC_RELEASE);
}

static void
lock_board(void)
{
    wait_for_lock(&board->locked_at, BOARD_PATIENCE_NS, INT64_MAX, LOCK_POLL_NS);
}

/* ---- Adding up. The caller has the board's lock. ---- */

static void
free_place(Member *member)
{
    POKE(member->id, 0);
    POKE(board->changes, board->changes + 1);
    POKE(board->round_parts, BUSY_ROUND_PARTS);
}

static int64_t
footprint_of(const Member *member, RoughSize size)
{
    const Base *base = &member->base;
    int64_t anonymous = base->anonymous.share + size.anonymous - base->anonymous.whole;
    /* A process may post what it has filled only after a round has found that in its share. */
    int64_t filled = Py_MAX(PEEK(member->filled) - base->shared_memory.filled, 0);
    int64_t change = Py_MIN(filled, size.mapped - base->shared_memory.mapped);
    return anonymous + Py_MAX(base->shared_memory.share + change, 0) - PEEK(member->own);
}

static void
post_peak(int64_t footprint)
{
    EACH_MEMBER(member)
    {
        POKE(member->level_at_peak, member->level);
    }
    POKE(board->peak_footprint, footprint);
    __atomic_store_n(&board->peak_ns, wall_clock_ns(), __ATOMIC_RELEASE);
}

/* Returns whether the sum has changed notably since the last time. */
static bool
add_up(int64_t passed)
{
    int64_t sum = 0;
    EACH_MEMBER(member)
    {
        RoughSize size = size_of(member);
        if (!size.anonymous && !process_is_listed(member->id)) {
            free_place(member);
            continue;
        }
        size.anonymous += passed && member == PEEK(self) ? passed : 0;
        member->level = size.anonymous ? size.anonymous + PEEK(member->filled) : 0;
        sum += size.anonymous ? footprint_of(member, size) : 0;
    }
    if (sum > board->peak_footprint + board->peak_footprint / NOTABLE_PART) {
        post_peak(sum);
    }
    bool has_changed = llabs(sum - board->last_sum) > sum / NOTABLE_PART;
    board->last_sum = has_changed ? sum : board->last_sum;
    POKE(board->looked_at, monotonic_ns());
    return has_changed;
}

/* Waits up to `wait_ns` for another process's look to end. Returns true if it could not look itself. A coarse
 * kernel's slow looks soon use up the budget, so there one that is worth waiting for is not held to it. */
static bool
look(int64_t passed, int64_t wait_ns)
{
    if (!(budget_allows(&board->looks) || (wait_ns && kernel_is_coarse())) ||
        !wait_for_lock(&board->locked_at, BOARD_PATIENCE_NS, wait_ns, LOCK_POLL_NS)) {
        return true;
    }
    int64_t began = monotonic_ns(), cpu_ns = process_cpu_ns();
    bool has_changed = add_up(passed);
    /* On a busy machine, the time spent waiting for a processor would use up the budget. */
    budget_spend(&board->looks, Py_MAX(began, monotonic_ns() - (process_cpu_ns() - cpu_ns)), LOOK_PARTS);
    unlock(&board->locked_at);
    return has_changed;
}

/* ---- Rounds ---- */

/* A page that is mapped or unmapped during a round can be read in the shares of two processes, or of none. So
 * the earlier shares of shared memory then stand. Returns whether that was so. The caller has the lock. */
static bool
adopt_next_bases(void)
{
    int64_t moved = 0;
    EACH_MEMBER(member)
    {
        moved += llabs(size_of(member).mapped - member->next_base.shared_memory.mapped);
    }
    EACH_MEMBER(member)
    {
        member->base.anonymous = member->next_base.anonymous;
        if (moved <= STILL_BYTES) {
            member->base.shared_memory = member->next_base.shared_memory;
        }
    }
    return moved > STILL_BYTES;
}

/* Returns whether it found notable news, or could not finish. */
static bool
take_round(bool (*must_stop)(void))
{
    unsigned changes = PEEK(board->changes);
    bool is_whole = true;
    EACH_MEMBER(member)
    {
        member->next_base.shared_memory.mapped = size_of(member).mapped;
    }
    EACH_MEMBER(member)
    {
        Shares shares = is_whole && !(must_stop && must_stop()) ? shares_of(PEEK(member->id)) : (Shares){0};
        is_whole = shares.anonymous;
        member->next_base.anonymous.share = shares.anonymous + shares.swapped;
        member->next_base.anonymous.whole = shares.whole_anonymous;
        member->next_base.shared_memory.share = shares.shared_memory;
        member->next_base.shared_memory.filled = PEEK(member->filled);
    }
    lock_board();
    add_up(0);
    bool has_news = true;
    if (is_whole && board->changes == changes) {
        has_news = adopt_next_bases();
        has_news |= add_up(0);
    }
    unlock(&board->locked_at);
    return has_news;
}

/* Workers often end together, and one that leaves spoils the round that another is taking. So this waits. */
static void
take_own_round(void)
{
    int64_t size = 0;
    EACH_MEMBER(member)
    {
        size += size_of(member).anonymous;
    }
    if (size >> 20 > LARGEST_OWN_ROUND_MEGABYTES ||
        !wait_for_lock(&board->round_locked_at, ROUND_PATIENCE_NS, BOARD_PATIENCE_NS, MILLISECOND)) {
        return;
    }
    if (budget_allows(&board->own_rounds)) {
        int64_t began = monotonic_ns();
        take_round(NULL);
        budget_spend(&board->own_rounds, began, BUSY_ROUND_PARTS);
    }
    unlock(&board->round_locked_at);
}

/* ---- For the process itself ---- */

void
family_forget_peak(void)
{
    last_peak = (JointPeak){0};
}

static void
forget_place(void)
{
    POKE(self, NULL);
    family_forget_peak();
}

bool
family_open(const char *path)
{
    static bool is_registered;
    MappedFile file;
    if (!call_around_forks(&is_registered, NULL, NULL, forget_place) ||
        (!board && !mapped_file_open(&file, path, sizeof *board))) {
        return false;
    }
    __atomic_store_n(&board, board ?: (Board *)file.bytes, __ATOMIC_RELEASE);
    return true;
}

bool
family_join(ProcessSize size, int64_t own, JointPeak so_far)
{
    uint64_t list;
    int id = board && !self && size.made ? listed_process_id(&list) : 0;
    if (!id) {
        return self;
    }
    lock_board();
    bool is_alone = true;
    EACH_MEMBER(member)
    {
        member->id == id ? free_place(member) : (void)(is_alone = false); /* as after an exec */
    }
    Member *place = board->members;
    while (place < board->members + MAX_MEMBERS && place->id) {
        place++;
    }
    if (place < board->members + MAX_MEMBERS && (is_alone || list == board->process_list)) {
        place->base = (Base){{size.made - size.filled - size.inherited, size.resident.anonymous},
                             {size.filled, size.filled, size.resident.files + size.resident.shared_memory}};
        place->level = so_far.level;
        POKE(place->split.highest, 0);
        POKE(place->level_at_peak, 0);
        POKE(self, place);
        family_post(size, own);
        free_place(place); /* for the change that it records */
        POKE(place->id, id);
        POKE(board->count, Py_MAX(board->count, (unsigned)(place - board->members + 1)));
        board->process_list = list;
        is_alone ? post_peak(so_far.footprint) : (void)0;
    }
    unlock(&board->locked_at);
    return self;
}

void
family_leave(void)
{
    if (self) {
        lock_board();
        family_peak();
        free_place(self);
        POKE(self, NULL);
        unlock(&board->locked_at);
    }
}

void
family_post(ProcessSize size, int64_t own)
{
    if (self) {
        POKE(self->own, own);
        POKE(self->filled, size.filled);
    }
}

void
family_look(int64_t passed, int64_t copied)
{
    if (self && !kernel_is_coarse() && copied > PEEK(board->peak_footprint) / NOTABLE_PART) {
        take_own_round();
    }
    if (self) {
        look(passed, kernel_is_coarse() ? BOARD_PATIENCE_NS : WAIT_BEFORE_RELEASE_NS);
    }
}

JointPeak
family_peak(void)
{
    if (self) {
        last_peak.at_ns = __atomic_load_n(&board->peak_ns, __ATOMIC_ACQUIRE);
        last_peak.footprint = PEEK(board->peak_footprint);
        last_peak.level = PEEK(self->level_at_peak);
    }
    return last_peak;
}

int64_t
family_watch(bool (*must_stop)(void))
{
    static int64_t wait = SHORTEST_WAIT_NS;
    if (!__atomic_load_n(&board, __ATOMIC_ACQUIRE) || !PEEK(self)) {
        return INT64_MAX;
    }
    int64_t began = monotonic_ns(), members = 0;
    EACH_MEMBER(member)
    {
        members++;
    }
    bool has_changed = began > PEEK(board->looked_at) + SHORTEST_WAIT_NS / 2 ? look(0, 0) : members > 1;
    bool is_round_due = members > 1 || PEEK(board->round_parts) < IDLE_ROUND_PARTS;
    if (is_round_due && !kernel_is_coarse() && began >= PEEK(board->round_due_at) &&
        try_lock(&board->round_locked_at, ROUND_PATIENCE_NS)) {
        int64_t parts = take_round(must_stop) ? BUSY_ROUND_PARTS : 2 * PEEK(board->round_parts);
        POKE(board->round_parts, parts = Py_MIN(Py_MAX(parts, BUSY_ROUND_PARTS), IDLE_ROUND_PARTS));
        POKE(board->round_due_at, began + (monotonic_ns() - began) * parts);
        unlock(&board->round_locked_at);
        has_changed |= parts == BUSY_ROUND_PARTS;
    }
    return wait = has_changed ? SHORTEST_WAIT_NS : Py_MIN(wait + wait / 4, LONGEST_WAIT_NS);
}
