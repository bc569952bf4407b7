#include "native/origins.h"
#include "attribution/callers.h"
#include "native/lock.h"
#include "ledger/pending.h"
#include "platform/clock.h"

/* A fixed array, so that beginning a wait never allocates. A thread that finds it full is treated as one that
 * released the GIL unseen. */
enum { MAX_WAITERS = 512 };

/* Waiters are in a global array and not in thread-local storage. A thread can end without notice, and other
 * threads would then read its freed storage. */
typedef struct {
    uint64_t ticket; /* 0 if the item is free */
    Context *context;
    const Library *library;
    unsigned long native_id;
    int64_t cpu_ns; /* the thread's CPU clock at the last busiest_waiter(), or 0 */
} Waiter;

static Waiter waiters[MAX_WAITERS];
static size_t waiter_count; /* all items from this index on are free */
static uint64_t last_ticket;
static THREAD_LOCAL struct {
    size_t index;
    uint64_t ticket;
} own;

Context *
context_of_gil_holder(PyThreadState *thread)
{
    if (activity_now().own_work) {
        return NULL;
    }
    commit_pending_if_typed();
    Frame *frame = *current_frame_slot(thread);
    tags_refresh(thread);
    bool is_ordinary = frame && !thread->tracing && !fast_path.disabled;
    if (detail.callers) {
        return is_ordinary ? context_by_signature(thread, frame) : context_with_stack(thread, NULL);
    }
    return !is_ordinary ? context_detailed(thread, NULL)
                        : context_at(frame) ?: context_of_caller(frame) ?: context_of_thread(thread);
}

static Waiter *
own_waiter(void)
{
    return own.ticket && waiters[own.index].ticket == own.ticket ? &waiters[own.index] : NULL;
}

static bool
may_await_library(const Waiter *waiter)
{
    return waiter->ticket && waiter->context && waiter->library->sort == THIRD_PARTY;
}

void
waiter_begin(Context *context, const Library *library, unsigned long native_id)
{
    native_epoch++;
    if (!own_waiter()) {
        for (own.index = 0; own.index < waiter_count && waiters[own.index].ticket; own.index++) {
        }
    }
    own.ticket = own.index < MAX_WAITERS ? ++last_ticket : 0;
    if (own.ticket) {
        waiters[own.index] = (Waiter){own.ticket, context, library, native_id, 0};
        waiter_count = Py_MAX(waiter_count, own.index + 1);
    }
}

Context *
waiter_end(void)
{
    Waiter *waiter = own_waiter();
    Context *context = waiter && may_await_library(waiter) ? waiter->context : NULL;
    if (waiter) {
        waiter->ticket = 0;
        native_epoch++;
    }
    while (waiter_count && !waiters[waiter_count - 1].ticket) {
        waiter_count--;
    }
    return context;
}

/* Returns the context that is waiting in `library`, or in any library if that is NULL. Returns NULL unless
 * there is exactly one such context. */
static Context *
sole_context(const Library *library)
{
    Context *found = NULL;
    for (Waiter *waiter = waiters; waiter < waiters + waiter_count; waiter++) {
        if (may_await_library(waiter) && (!library || waiter->library == library)) {
            if (found && found != waiter->context) {
                return NULL;
            }
            found = waiter->context;
        }
    }
    return found;
}

Origin
origin_without_gil(const Library *library)
{
    Waiter *waiter = own_waiter();
    if (waiter) {
        return (Origin){waiter->context, NULL, !waiter->context};
    }
    PyThreadState *thread = PyGILState_GetThisThreadState();
    if (thread && *current_frame_slot(thread) != bottom_frame(thread)) {
        return (Origin){NULL, thread, thread->interp != interpreter.main};
    }
    /* The interpreter itself allocates as one of its threads starts and ends. No call is waiting for that
     * work, so it gets no context. */
    Context *context = library->sort == INTERPRETER ? NULL : sole_context(NULL) ?: sole_context(library);
    return (Origin){.context = context};
}

Context *
busiest_waiter(void)
{
    Context *busiest = sole_context(NULL);
    if (busiest) {
        return busiest;
    }
    int64_t most = -1;
    for (Waiter *waiter = waiters; waiter < waiters + waiter_count; waiter++) {
        if (may_await_library(waiter)) {
            /* A waiter that is new since the last call has done some work, so it ranks above an idle one. */
            int64_t now = thread_cpu_ns(waiter->native_id), used = waiter->cpu_ns ? now - waiter->cpu_ns : 1;
            waiter->cpu_ns = now;
            if (used > most) {
                most = used, busiest = waiter->context;
            }
        }
    }
    return busiest;
}

void
waiters_keep_names(void)
{
    for (Waiter *waiter = waiters; waiter < waiters + waiter_count; waiter++) {
        if (waiter->ticket && waiter->context) {
            context_weigh(waiter->context, 0, true);
        }
    }
}

void
waiters_keep_only_own(void)
{
    for (Waiter *waiter = waiters; waiter < waiters + waiter_count; waiter++) {
        waiter->ticket = waiter->ticket == own.ticket ? own.ticket : 0;
    }
}

void
waiters_clear(void)
{
    memset(waiters, 0, waiter_count * sizeof *waiters);
    waiter_count = 0;
}
