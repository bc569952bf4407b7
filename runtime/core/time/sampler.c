#include "time/sampler.h"
#include "time/sample_sums.h"
#include "hooks/installation.h"
#include "attribution/activity.h"
#include "attribution/threads.h"
#include "platform/clock.h"
#include "base/map.h"
#include "platform/process.h"
#include "platform/threads.h"
#include "attribution/lifetimes.h"

/* The most callers that a sample records: just above Python's default recursion limit. */
enum { MAX_DEPTH = 1024 };

typedef struct {
    int64_t seen_ns, charged_ns; /* the thread's CPU clock at the last sample, and the last charge */
    bool is_marked;
} CpuAccount;

static struct {
    bool running, cpu_time;
    int stopping; /* the word that the timer thread waits on */
    int64_t interval_ns;
    unsigned long only_thread;
    OwnThread timer;
    Map cpu_accounts;
} sampler;

/* Returns the CPU time to charge to a thread in this sample. Its time is held back until a sample finds the
 * thread running, because it would otherwise be charged to the line where the thread sleeps. A thread counts
 * as running if it held the GIL, used at least 90% of the interval, or its CPU clock is advancing now. */
static int64_t
cpu_time_to_charge(PyThreadState *thread, bool held_gil, int64_t elapsed)
{
    int64_t now = thread_cpu_ns(thread->native_thread_id);
    CpuAccount *account = (CpuAccount *)map_get(&sampler.cpu_accounts, thread->id);
    if (!account) {
        if (!(account = map_put_new(&sampler.cpu_accounts, thread->id, sizeof *account))) {
            return 0;
        }
        account->seen_ns = account->charged_ns = elapsed ? 0 : now;
    }
    bool running = held_gil || 10 * (now - account->seen_ns) >= 9 * elapsed ||
                   thread_cpu_ns(thread->native_thread_id) > now;
    int64_t due = running ? now - account->charged_ns : 0;
    account->is_marked = true;
    account->seen_ns = now;
    account->charged_ns += due;
    return due;
}

/* The innermost frame of the program, or NULL if the thread runs none or works for the profiler. */
static Frame *
program_frame(PyThreadState *thread)
{
    Frame *innermost = NULL;
    bool outermost_is_own = false;
    for (Frame *frame = *current_frame_slot(thread); frame; frame = frame->previous) {
        CachedSite *cached = site_cache_get(frame);
        if (cached->site) {
            outermost_is_own = cached->verdict == HIDDEN;
            innermost = innermost || outermost_is_own ? innermost : frame;
        }
    }
    return outermost_is_own ? NULL : innermost;
}

static void
sample_thread(PyThreadState *thread, int64_t nanoseconds)
{
    Frame *frame = program_frame(thread);
    if (!frame) {
        return;
    }
    Frames callers = {.frame = frame->previous};
    SampleSum sum = {
        .site = site_cache_get(frame)->site->id,
        .label = label_of_paused_thread(thread),
        .callers = stack_intern(callers, MAX_DEPTH, stack_hash(callers, MAX_DEPTH)),
        .thread = thread_name(thread),
        .samples = 1,
        .nanoseconds = nanoseconds,
    };
    if (!memory_exhausted) { /* otherwise the site or stack may be a stand-in */
        sample_sums_add(sum);
    }
}

/* Each sample marks the account of every live thread, so an unmarked account belongs to a thread that has
 * ended. */
static bool
close_account_if_unmarked(uint64_t value)
{
    CpuAccount *account = (CpuAccount *)value;
    if (account->is_marked) {
        account->is_marked = false;
        return false;
    }
    own_free(account);
    return true;
}

static void
take_sample(PyThreadState *holder, int64_t elapsed)
{
    PyThreadState *own = attached_thread();
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter.main); thread && !memory_exhausted;
         thread = PyThreadState_Next(thread)) {
        if (sampler.only_thread ? thread->thread_id != sampler.only_thread : thread == own && elapsed) {
            continue;
        }
        int64_t weight = sampler.cpu_time ? cpu_time_to_charge(thread, thread == holder, elapsed) : elapsed;
        if (weight > 0 && elapsed) {
            sample_thread(thread, weight);
        }
    }
    map_remove_if(&sampler.cpu_accounts, close_account_if_unmarked);
}

/* Sleeps for that long, or until the sampler is told to stop. Returns false in the second case. */
static bool
wait_for(int64_t nanoseconds)
{
    int64_t deadline = monotonic_ns() + nanoseconds;
    for (int64_t left = nanoseconds; left > 0 && !PEEK(sampler.stopping); left = deadline - monotonic_ns()) {
        wait_while_equal(&sampler.stopping, false, left);
    }
    return !PEEK(sampler.stopping);
}

static void
run_timer(void)
{
    thread_activity.own_work = 1;
    int64_t last = monotonic_ns();
    PyGILState_STATE state = PyGILState_Ensure();
    PyThreadState *own = PyEval_SaveThread();
    /* Each wait is 0.5 to 1.5 intervals, so that sampling cannot fall in step with a loop. */
    for (uint64_t random = last; wait_for(sampler.interval_ns / 2 + random % sampler.interval_ns);) {
        PyThreadState *holder = request_gil_drop(interpreter.main);
        PyEval_RestoreThread(own);
        int64_t now = monotonic_ns();
        if (!sampler.stopping) {
            if (ledger.on && eviction_is_due()) {
                hooks_verify_and_commit(); /* commits the pending block */
            }
            evict_if_due();
            take_sample(holder, now - last);
        }
        PyEval_SaveThread();
        last = now;
        random = hash_mix(random, now);
    }
    PyEval_RestoreThread(own);
    PyGILState_Release(state);
}

int
sampler_resume(void)
{
    if (!sampler.running || sampler.timer.process == process_id() || python_is_finalizing()) {
        return 0;
    }
    sampler.stopping = false;
    if (!own_thread_start(&sampler.timer, run_timer, 0)) {
        PyErr_SetFromErrno(PyExc_OSError);
        return -1;
    }
    return 0;
}

void
sampler_pause(void)
{
    if (sampler.timer.process != process_id() || sampler.stopping) { /* a fork's child has no timer thread */
        return;
    }
    POKE(sampler.stopping, true);
    wake_waiter(&sampler.stopping);
    if (!python_is_finalizing()) { /* during finalization, a thread that asks for the GIL may never return */
        Py_BEGIN_ALLOW_THREADS
        own_thread_join(&sampler.timer);
        Py_END_ALLOW_THREADS
    }
    sampler.timer.process = 0;
}

int
sampler_start(int64_t interval_ns, bool cpu_time, unsigned long thread)
{
    if (sampler.running) {
        PyErr_SetString(PyExc_RuntimeError, "the sampler is already running");
        return -1;
    }
    tables_retain();
    sampler.running = true;
    sampler.cpu_time = cpu_time;
    sampler.interval_ns = interval_ns;
    sampler.only_thread = thread;
    take_sample(NULL, 0); /* opens the CPU accounts of the threads that exist */
    if (sampler_resume() < 0) {
        sampler_stop();
        return -1;
    }
    return 0;
}

PyObject *
sampler_read(void)
{
    return sample_sums_export();
}

void
sampler_stop(void)
{
    if (!sampler.running) {
        return;
    }
    sampler_pause();
    sampler.running = false;
    sample_sums_clear();
    map_clear(&sampler.cpu_accounts);
    tables_release();
}

bool
sampler_is_running(void)
{
    return sampler.running;
}
