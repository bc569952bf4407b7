#include "contexts.h"
#include "threads.h"

Detail detail;
static PyThreadState *named_thread;
static uint64_t named_thread_id;
static Text name_of_named_thread;
static Context *recent[BY_TRACE_FUNCTION]; /* a library call makes many allocations for one site */

void
contexts_begin(Detail wanted)
{
    detail = wanted;
    named_thread = NULL;
    memset(recent, 0, sizeof recent);
    spots_forget();
}

/* Fills in the site and `via`, opens the site's probe, and returns the frame that is charged. */
HOT Frame *
find_site(Frame *frame, ContextKey *key)
{
    Frame *innermost = NULL;
    for (; frame; frame = frame->previous) {
        Spot *spot = spot_of(frame);
        if (spot->verdict == HIDDEN) {
            continue;
        }
        if (!innermost) {
            innermost = frame;
            key->cause = spot->cause;
        }
        if (spot->verdict == INSIDE) {
            break;
        }
        if (spot->package) {
            key->via = spot->package;
        }
        if (spot->module_decides) {
            PyObject *globals = frame->f_globals;
            while (frame->previous && frame->previous->f_globals == globals) {
                frame = frame->previous;
            }
        }
    }
    if (!frame) {
        key->via = 0;
        if (!(frame = innermost)) {
            key->site = sites.items[SITE_NO_FRAME];
            return NULL;
        }
    }
    Spot *spot = spot_of(frame);
    if (UNLIKELY(!spot->opened)) {
        probe_open(frame, spot);
    }
    key->site = spot->site;
    return frame;
}

HOT uint64_t
context_hash(const ContextKey *key, uint64_t stack)
{
    uint64_t where = (uint64_t)key->site->id << 35 | (uint64_t)key->via << 3 | key->importing << 2 | key->cause;
    return mix(mix(stack, where), (uint64_t)key->thread << 32 | key->label) | 1;
}

static Context *
context_for(ContextKey key, uint64_t stack)
{
    uint64_t hash = context_hash(&key, stack);
    Context *context = context_find(hash);
    return context ? context : context_add(hash, key);
}

Context *
context_of_thread(PyThreadState *thread)
{
    if (detail.callers || detail.threads || label_variable) {
        return context_detailed(thread);
    }
    ContextKey key = {0};
    Frame *frame = *current_frame_slot(thread), *charged = find_site(frame, &key);
    Context *context = recent[key.cause];
    if (!context || context->key.site != key.site || context->key.via != key.via) {
        context = recent[key.cause] = context_for(key, 0);
    }
    if (charged && charged == frame && spot_of(frame)->verdict == INSIDE) {
        spot_of(frame)->context = context;
    }
    return context;
}

static Text
name_of_running_thread(PyThreadState *thread)
{
    /* A new thread has no name until `threading` registers it, so a miss is not remembered. */
    if (thread != named_thread || thread->id != named_thread_id || !name_of_named_thread) {
        named_thread = thread;
        named_thread_id = thread->id;
        name_of_named_thread = thread_name(thread);
    }
    return name_of_named_thread;
}

Context *
context_detailed(PyThreadState *thread)
{
    ContextKey key = {
        .importing = activity.importing > 0,
        .label = label_variable ? label_of_running_thread() : 0,
        .thread = detail.threads ? name_of_running_thread(thread) : 0,
    };
    Frame *frame = find_site(*current_frame_slot(thread), &key);
    if (thread->tracing) {
        key.cause = BY_TRACE_FUNCTION;
    }
    Frame *caller = frame ? frame->previous : NULL;
    uint64_t stack = stack_hash(caller, detail.callers);
    uint64_t hash = context_hash(&key, stack);
    Context *context = context_find(hash);
    if (LIKELY(context)) {
        return context;
    }
    if (context_count() >= MAX_DETAILED_CONTEXTS) {
        key.label = key.thread = 0;
        key.stack = STACK_OVERFLOW;
    }
    else {
        key.stack = stack_intern(caller, detail.callers, stack);
    }
    return key.stack == STACK_OVERFLOW ? context_for(key, STACK_OVERFLOW) : context_add(hash, key);
}
