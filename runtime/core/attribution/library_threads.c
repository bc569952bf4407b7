#include "attribution/library_threads.h"

Called called;

/* Past this many calls in progress, no thread is matched with any. */
enum { MAX_CALLS = 64, MAX_PACKAGES = 6 };

typedef struct {
    Frames caller;
    Text via, packages[MAX_PACKAGES]; /* those that are running inside the call */
} Call;

static Call calls[MAX_CALLS];
static size_t call_count;

static bool
is_named(Text package, const char *name)
{
    return !strcmp(text_utf8(package), name);
}

static bool
is_pool(Text package)
{
    return is_named(package, "concurrent") || is_named(package, "multiprocessing");
}

/* ---- The calls ---- */

static bool
has_package(const Call *call, Text package)
{
    for (int i = 0; package && i < MAX_PACKAGES; i++) {
        if (call->packages[i] == package) {
            return true;
        }
    }
    return false;
}

/* Keeps the outermost packages. */
static void
add_package(Call *call, Text package)
{
    if (!has_package(call, package)) {
        memmove(call->packages + 1, call->packages, (MAX_PACKAGES - 1) * sizeof package);
        call->packages[0] = package;
    }
}

static Call
call_of(PyThreadState *thread)
{
    Call call = {0};
    const Frame *library = NULL;
    for (Frames at = frames_of(thread); at.frame; at = frames_next(at)) {
        const CachedSite *cached = site_cache_get(at.frame);
        if (cached->verdict == INSIDE) {
            const Site *site = cached->site;
            bool is_call = library && !(cached->may_forward_requests && forwards_requests_to(site, library));
            call.caller = is_call ? at : (Frames){0};
            break;
        }
        if (cached->package) {
            add_package(&call, call.via = cached->package);
            library = at.frame;
        }
    }
    return call;
}

static void
find_calls(void)
{
    called = (Called){true, gil_switches(interpreter.main), 0};
    call_count = 0;
    for (PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter.main); thread;
         thread = PyThreadState_Next(thread)) {
        Call call = thread == thread_if_attached() ? (Call){0} : call_of(thread);
        if (call.caller.frame && call_count == MAX_CALLS) {
            called.packages = call_count = 0;
            return;
        }
        for (int i = 0; call.caller.frame && i < MAX_PACKAGES; i++) {
            called.packages |= call.packages[i] && !is_named(call.packages[i], "threading")
                                   ? bit_of_package(call.packages[i])
                                   : 0;
        }
        if (call.caller.frame) {
            calls[call_count++] = call;
        }
    }
}

/* ---- The workers ---- */

typedef struct {
    Text entry, pool; /* the package that it was started in; the one that runs it, if it is in a pool */
} Worker;

/* Every thread has `threading` on its stack, so that says nothing of whom it works for. A server's threads
 * work for its requests, and not for a call that some other request is making. */
static Worker
worker_of(PyThreadState *thread)
{
    Worker worker = {0};
    Text last = 0;
    for (Frames at = frames_of(thread); at.frame; at = frames_next(at)) {
        Text package = site_cache_get(at.frame)->package;
        if (package && package != last && !is_named(last = package, "threading")) {
            worker = is_pool(package) ? (Worker){worker.entry, package} : (Worker){package, 0};
        }
    }
    return worker.entry && is_server_package(text_utf8(worker.entry)) ? (Worker){0} : worker;
}

PackageBits
packages_served_by(PyThreadState *thread)
{
    Worker worker = worker_of(thread);
    return (worker.entry ? bit_of_package(worker.entry) : 0) |
           (worker.pool ? bit_of_package(worker.pool) : 0);
}

Frames
frame_waiting_for(PyThreadState *thread, Text *via)
{
    if (!called.is_known || called.gil_switches != gil_switches(interpreter.main)) {
        find_calls();
    }
    /* The main thread works for nobody, though another thread may well be calling the same package. */
    Worker worker = call_count && thread->thread_id != *main_thread_slot() ? worker_of(thread) : (Worker){0};
    const Call *found = NULL;
    for (const Call *call = calls; call < calls + call_count; call++) {
        if (has_package(call, worker.entry) || (worker.pool && call->via == worker.pool)) {
            if (found) {
                return (Frames){0};
            }
            found = call;
        }
    }
    *via = found ? found->via : 0;
    return found ? found->caller : (Frames){0};
}
