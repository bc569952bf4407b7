#include "native/watcher.h"
#include "native/lock.h"
#include "native/family.h"
#include "platform/clock.h"
#include "platform/process.h"
#include "platform/threads.h"

enum {
    /* The watcher reads most often while memory is changing, so that growth is charged to the right line. In
     * an idle process the interval quadruples at each reading, so that the watcher costs almost no CPU. From
     * SHORTEST_SLEEP on, the watcher counts as asleep, and the program's next event wakes it. */
    MILLISECOND = 1000000,
    WHILE_CHANGING = 2 * MILLISECOND,
    WHILE_BUSY = 5 * MILLISECOND,
    SHORTEST_SLEEP = 4 * WHILE_BUSY,
    LONGEST_SLEEP = 2000 * MILLISECOND,
    /* The least that estimates.c ever charges, so a smaller change is not worth reporting. */
    SMALLEST_CHANGE = 256 << 10,
    STACK_SIZE = 1 << 20, /* small, since a program may limit its address space */
};

enum { AWAKE, ASLEEP, STOPPING };

static struct {
    OwnThread thread;
    int mode; /* AWAKE, ASLEEP or STOPPING; the thread waits on this word */
    int64_t (*callback)(WatcherEvent event, RoughSize size);
} watcher;

static bool
change_mode(int from, int to)
{
    return __atomic_compare_exchange_n(&watcher.mode, &from, to, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static bool
is_stopping(void)
{
    return PEEK(watcher.mode) == STOPPING;
}

static uintptr_t stack;

uintptr_t
watcher_stack(void)
{
    return watcher_is_running() ? PEEK(stack) : 0;
}

static void
watch(void)
{
    POKE(stack, (uintptr_t)__builtin_frame_address(0));
    native_thread.depth++;
    RoughSize reported = {0};
    int64_t cpu_ns = process_cpu_ns(), interval = WHILE_CHANGING, most = 1, most_for_family = INT64_MAX;
    for (int mode = AWAKE; !is_stopping(); most_for_family = family_watch(is_stopping)) {
        int64_t wait = Py_MIN(mode == ASLEEP ? interval : Py_MIN(interval, most), most_for_family);
        wait_while_equal(&watcher.mode, mode, wait);
        bool was_woken = mode == ASLEEP && !change_mode(ASLEEP, AWAKE);
        RoughSize size;
        if (!resident_poller_read(&size)) {
            /* The GIL's holder will start a new watcher, with a new descriptor. */
            POKE(watcher.mode, STOPPING);
            watcher.callback(RESIDENT_HAS_CHANGED, size);
            break;
        }
        int64_t now = process_cpu_ns();
        bool has_changed = llabs(size.anonymous - reported.anonymous) >= SMALLEST_CHANGE ||
                           llabs(size.mapped - reported.mapped) >= SMALLEST_CHANGE;
        /* The process is busy if it used over a sixteenth of a CPU, which is well above the watcher's own
         * use. */
        bool is_busy = was_woken || now - cpu_ns > wait / 16;
        interval = has_changed ? WHILE_CHANGING : is_busy ? WHILE_BUSY : Py_MIN(4 * interval, LONGEST_SLEEP);
        mode = interval >= SHORTEST_SLEEP && change_mode(AWAKE, ASLEEP) ? ASLEEP : AWAKE;
        reported = has_changed ? size : reported;
        cpu_ns = now;
        most = watcher.callback(has_changed      ? RESIDENT_HAS_CHANGED
                                : mode == ASLEEP ? WATCHER_WILL_SLEEP
                                                 : RESIDENT_IS_STEADY,
                                size);
    }
}

void
watcher_wake(void)
{
    if (PEEK(watcher.mode) == ASLEEP && change_mode(ASLEEP, AWAKE)) {
        wake_waiter(&watcher.mode);
    }
}

bool
watcher_is_running(void)
{
    return watcher.thread.process && PEEK(watcher.mode) != STOPPING;
}

static void
forget_after_fork(void)
{
    watcher.thread.process = 0;
    resident_poller_close();
}

bool
watcher_start(int64_t (*callback)(WatcherEvent event, RoughSize size))
{
    static bool is_registered;
    watcher_stop();
    if (!call_around_forks(&is_registered, NULL, NULL, forget_after_fork) || !resident_poller_open()) {
        return false;
    }
    watcher.callback = callback;
    POKE(watcher.mode, AWAKE);
    native_thread.depth++;
    bool has_started = own_thread_start(&watcher.thread, watch, STACK_SIZE);
    native_thread.depth--;
    return has_started;
}

/* Waiting for the thread with the GIL held is safe, because the watcher never waits for the GIL. */
void
watcher_stop(void)
{
    if (watcher.thread.process == process_id()) {
        POKE(watcher.mode, STOPPING);
        wake_waiter(&watcher.mode);
        native_thread.depth++;
        own_thread_join(&watcher.thread);
        native_thread.depth--;
    }
    forget_after_fork();
}
