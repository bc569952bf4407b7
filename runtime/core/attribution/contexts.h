/* Decides which context an allocation is charged to. A context is a site, with whatever else the profile
 * tells apart: the library that was called, the callers, the thread and the label. */
#ifndef APROF_ATTRIBUTION_CONTEXTS_H
#define APROF_ATTRIBUTION_CONTEXTS_H

#include "attribution/stacks.h"
#include "attribution/detail.h"
#include "attribution/library_threads.h"

typedef struct {
    Site *site;
    Text via;     /* the out-of-scope package that the site called, or 0 */
    Text package; /* if there is a `via`, the package of the innermost frame */
    Text thread;
    Stack stack, callees;
    uint32_t label;
    bool importing;
    Cause cause;
} ContextKey;

struct Context {
    ContextKey key;
    uint32_t id, hash_seed;
    /* The remaining fields belong to the ledger. They are here so that the hooks reach them without a
     * lookup. */
    uint32_t buffer, growth; /* the ids of the context's BUFFER and GROWTH rows, once it has them */
    bool makes_objects;
    uint16_t blocks_to_trace; /* see native/traced_blocks.h */
};

/* Sets what contexts record, and empties the caches that lead to them. Call it again when labels come into
 * use. */
void contexts_begin(uint32_t callers, bool threads);
void contexts_clear(void); /* frees every context */

/* Returns the current context of a thread that is not importing, not in a trace function, and not running a
 * collection inside an allocation. */
Context *context_of_thread(PyThreadState *thread);

/* Returns the current context of the running thread, whatever its state. `interrupted` is the frame whose
 * display set off the running collection, or NULL. */
Context *context_detailed(PyThreadState *thread, const Frame *interrupted);

/* A quicker context_detailed(), for use while the fast path is open and no block is pending. */
Context *context_by_signature(PyThreadState *thread, const Frame *innermost);

/* Returns the context of a thread that does not hold the GIL, or NULL if that thread is doing the profiler's
 * own work. */
Context *context_of_paused_thread(PyThreadState *thread);

Context *context_named(const char *name); /* for memory that no Python code can be charged with */
Context *context_of_label(uint32_t label);

/* ---- Eviction ---- */

void context_weigh(const Context *context, float share, bool is_alive);
Context *context_after_eviction(Context *context);
void contexts_renumber_rows(const uint32_t *new_ids);
/* Call it before stacks_sweep(); it also empties the caches that lead to contexts. */
void contexts_sweep(void);

/* ---- The fast path. These use only the caches and make no call. NULL means a cache miss. ---- */

/* A direct-mapped cache of contexts without detail. A collision costs only a lookup in the full table. */
enum { RECENT_CONTEXTS = 1 << 10 };
EXTERN Context *recent_contexts[RECENT_CONTEXTS];

HOT Context **
recent_context_for(const Site *site, Text via, Text package, Cause cause)
{
    return &recent_contexts[(site->id * 8 + via * 37 + package * 101 + cause) % RECENT_CONTEXTS];
}

HOT Context *
recent_context(const Site *site, Text via, Text package, Cause cause)
{
    Context *context = *recent_context_for(site, via, package, cause);
    const ContextKey *key = context ? &context->key : NULL;
    return key && key->site == site && key->via == via && key->package == package && key->cause == cause
               ? context
               : NULL;
}

/* The nearest caller whose scope verdict can differ from this frame's. */
HOT Frame *
next_frame_to_check(const Frame *frame, const CachedSite *cached)
{
    Frame *caller = frame->previous;
    if (cached->module_shares_verdict) {
        while (caller && caller->f_globals == frame->f_globals) {
            caller = caller->previous;
        }
    }
    return caller;
}

/* The context of a frame that is in scope itself. */
HOT Context *
context_at(const Frame *frame)
{
    CachedSite *cached = site_cache_find(frame);
    return cached ? cached->context : NULL;
}

/* The context of an out-of-scope instruction that is charged itself, because no caller in scope is charged
 * for it. */
HOT Context *
own_context(const CachedSite *cached)
{
    return cached->opened ? recent_context(cached->site, 0, 0, cached->cause) : NULL;
}

/* Whether another thread may be waiting for a stack of cached frames, none of which is in scope. */
HOT bool
may_be_awaited(const Frame *frame)
{
    if (LIKELY(none_is_called(~(PackageBits)0))) {
        return false;
    }
    PackageBits packages = 0;
    for (const CachedSite *cached; frame && (cached = site_cache_find(frame));
         frame = next_frame_to_check(frame, cached)) {
        packages |= cached->package ? bit_of_package(cached->package) : 0;
    }
    return !none_is_called(packages);
}

/* The context of a frame that is out of scope or has not started: that of its nearest caller in scope. */
HOT Context *
context_of_caller(const Frame *frame)
{
    const CachedSite *cached = detail.any ? NULL : site_cache_find(frame);
    while (UNLIKELY(cached && cached->verdict == HIDDEN)) {
        frame = frame->previous;
        cached = frame ? site_cache_find(frame) : NULL;
    }
    if (!cached) {
        return NULL;
    }
    const CachedSite *innermost = cached;
    const Frame *library = NULL;
    Text via = 0, package = 0;
    const Frame *first = frame;
    while (cached->verdict != INSIDE) {
        if (cached->package) {
            via = cached->package;
            package = package ? package : via;
            library = frame;
        }
        if (UNLIKELY(!(frame = next_frame_to_check(frame, cached)))) {
            return awaiting_list || may_be_awaited(first) ? NULL : own_context(innermost);
        }
        if (UNLIKELY(!(cached = site_cache_find(frame)))) {
            return NULL;
        }
    }
    if (UNLIKELY(cached->may_forward_requests) && library) {
        const CachedSite *callee = site_cache_find(entry_to_module(library));
        if (!callee || forwards_requests(cached->site, callee->site)) {
            return callee ? own_context(innermost) : NULL;
        }
    }
    return LIKELY(cached->opened) ? recent_context(cached->site, via, package, innermost->cause) : NULL;
}

#endif
