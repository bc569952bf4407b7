/* Decides which context an allocation is charged to. */
#ifndef APROF_CONTEXTS_H
#define APROF_CONTEXTS_H

#include "rows.h"

typedef struct {
    uint32_t callers; /* frames to record above the allocating one */
    bool threads;
    bool any; /* either of those, or labels */
} Detail;

extern Detail detail;

/* Also for when labels come into use. It drops the contexts that are cached. */
void contexts_begin(uint32_t callers, bool threads);

/* For a thread that is neither importing, nor in a trace function, nor collecting inside an allocation. */
Context *context_of_thread(PyThreadState *thread);

/* For any thread. `interrupted` is the frame whose display set off a collection, or NULL. */
Context *context_detailed(PyThreadState *thread, const Frame *interrupted);

/* ---- The same from the caches alone, without a call. These return NULL if that is not enough. ---- */

enum { RECENT_CONTEXTS = 1 << 10 };
extern Context *recent_contexts[RECENT_CONTEXTS];

HOT Context **
recent_context_for(const Site *site, Text via, Cause cause)
{
    return &recent_contexts[(site->id * 8 + via * 37 + cause) % RECENT_CONTEXTS];
}

HOT Context *
recent_context(const Site *site, Text via, Cause cause)
{
    Context *context = *recent_context_for(site, via, cause);
    return context && context->key.site == site && context->key.via == via && context->key.cause == cause
               ? context
               : NULL;
}

/* The next frame whose verdict can differ from this one's. */
HOT Frame *
next_to_judge(const Frame *frame, const Spot *spot)
{
    Frame *caller = frame->previous;
    if (spot->module_decides) {
        while (caller && caller->f_globals == frame->f_globals) {
            caller = caller->previous;
        }
    }
    return caller;
}

/* For a frame that is inside the scope. */
HOT Context *
context_at(const Frame *frame)
{
    Spot *spot = cached_spot(frame);
    return spot ? spot->context : NULL;
}

/* For one that is outside it, or has not started. */
HOT Context *
context_of_caller(const Frame *frame)
{
    const Spot *spot = detail.any ? NULL : cached_spot(frame);
    while (UNLIKELY(spot && spot->verdict == HIDDEN)) {
        frame = frame->previous;
        spot = frame ? cached_spot(frame) : NULL;
    }
    if (!spot) {
        return NULL;
    }
    Cause cause = spot->cause;
    Text via = 0;
    while (spot->verdict != INSIDE) {
        via = spot->package ? spot->package : via;
        frame = next_to_judge(frame, spot);
        if (UNLIKELY(!frame || !(spot = cached_spot(frame)))) {
            return NULL;
        }
    }
    return LIKELY(spot->opened) ? recent_context(spot->site, via, cause) : NULL;
}

#endif
