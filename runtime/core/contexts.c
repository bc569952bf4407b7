#include "contexts.h"
#include "threads.h"

Detail detail;
Context *recent_contexts[RECENT_CONTEXTS];
static PyThreadState *named_thread;
static uint64_t named_thread_id;
static Text name_of_named_thread;

void
contexts_begin(uint32_t callers, bool threads)
{
    detail = (Detail){callers, threads, callers || threads || label_variable};
    named_thread = NULL;
    memset(recent_contexts, 0, sizeof recent_contexts);
    spots_forget();
}

/* Fills in the site, `via` and the cause, and returns the frame that is charged. */
HOT Frame *
find_site(Frame *frame, ContextKey *key)
{
    Frame *innermost = NULL;
    while (frame) {
        Spot *spot = spot_of(frame);
        if (!innermost && spot->verdict != HIDDEN) {
            innermost = frame;
            key->cause = spot->cause;
        }
        if (spot->verdict == INSIDE) {
            key->site = spot->site;
            return frame;
        }
        key->via = spot->package ? spot->package : key->via;
        frame = next_to_judge(frame, spot);
    }
    key->via = 0;
    key->site = innermost ? spot_of(innermost)->site : sites.items[SITE_NO_FRAME];
    return innermost;
}

/* A display needs no probe, since all that it makes is its result. */
HOT void
open_probe_if_needed(Frame *frame, Cause cause)
{
    if (frame && cause != BY_DISPLAY && UNLIKELY(!spot_of(frame)->opened)) {
        probe_open(frame, spot_of(frame));
    }
}

HOT uint64_t
context_hash(const ContextKey *key, uint64_t stack)
{
    uint64_t where =
        (uint64_t)key->site->id << 36 | (uint64_t)key->via << 4 | key->importing << 3 | key->cause;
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
    if (detail.any) {
        return context_detailed(thread, NULL);
    }
    ContextKey key = {0};
    Frame *frame = *current_frame_slot(thread), *charged = find_site(frame, &key);
    open_probe_if_needed(charged, key.cause);
    Context *context = recent_context(key.site, key.via, key.cause);
    if (!context) {
        context = *recent_context_for(key.site, key.via, key.cause) = context_for(key, 0);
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
context_detailed(PyThreadState *thread, const Frame *interrupted)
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
    open_probe_if_needed(frame, key.cause);
    if (frame == interrupted && key.cause == BY_DISPLAY) {
        key.cause = BY_OTHER_INSTRUCTION; /* the collector is asking, not the display */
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
