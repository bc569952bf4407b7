/* Finds the context of a frame that is out of scope, from the caches alone.
 *
 * That takes its nearest caller in scope, which may be hundreds of frames away. So a long walk marks the
 * frames that it passed, and notes its result for each. Python clears the mark when it reuses a frame's
 * memory, so a frame that still has one still has the same callers, and a later walk can end there. */
#ifndef APROF_ATTRIBUTION_CALLERS_H
#define APROF_ATTRIBUTION_CALLERS_H

#include "attribution/contexts.h"
#include "attribution/frame_notes.h"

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

/* Fills in `caller` for a frame in scope, which is calling `library` unless that is NULL. */
HOT bool
end_walk_at(const CachedSite *cached, const Frame *library, Caller *caller)
{
    if (UNLIKELY(cached->may_forward_requests) && library) {
        const CachedSite *callee = site_cache_find(entry_to_module(library));
        if (!callee || forwards_requests(cached->site, callee->site)) {
            caller->forwards_requests = true;
            return callee;
        }
    }
    caller->site = cached->site;
    return cached->opened;
}

/* Walks from `frame`, whose entry in the site cache is `cached`. *package gets that of the innermost frame
 * that has one. Returns false if a cache lacks something. */
HOT bool
find_caller(Frame *frame, const CachedSite *cached, Caller *caller, Text *package)
{
    Frame *innermost = frame, *library = NULL;
    const FrameNote *note = NULL;
    uint32_t steps = 0;
    while (cached->verdict != INSIDE) {
        if (cached->package) {
            caller->via = cached->package;
            *package = *package ?: cached->package;
        }
        const PyObject *shared_globals = cached->module_shares_verdict ? frame->f_globals : NULL;
        do {
            if (cached->package && (note = note_of(library = frame))) {
                *caller = note->caller;
                goto found;
            }
            steps++;
            if (UNLIKELY(!(frame = frame->previous))) {
                goto found;
            }
        } while (shared_globals && frame->f_globals == shared_globals && frame_code(frame));
        if (UNLIKELY(!(cached = site_cache_find(frame)))) {
            return false;
        }
    }
    if (UNLIKELY(!end_walk_at(cached, library, caller))) {
        return false;
    }
found:
    if (steps >= STEPS_WORTH_MARKING && library) {
        note_frames(innermost, library, *caller);
    }
    return true;
}

/* The context of a frame that is out of scope or has not started. Returns NULL if a cache lacks something. */
HOT Context *
context_of_caller(Frame *frame)
{
    const CachedSite *cached = detail.is_exact ? NULL : site_cache_find(frame);
    while (UNLIKELY(cached && cached->verdict == HIDDEN)) {
        frame = frame->previous;
        cached = frame ? site_cache_find(frame) : NULL;
    }
    Caller caller = {0};
    Text package = 0;
    if (UNLIKELY(!cached || !find_caller(frame, cached, &caller, &package))) {
        return NULL;
    }
    if (UNLIKELY(!caller.site) && !caller.forwards_requests && (awaiting_list || may_be_awaited(frame))) {
        return NULL;
    }
    if (UNLIKELY(tagging.tags.imports) && cached->verdict != INSIDE) {
        return recent_context(caller.site, caller.site ? caller.via : 0, tagging.imported_package,
                              cause_in_import(cached->cause));
    }
    if (UNLIKELY(!caller.site)) {
        return cached->opened ? recent_context(cached->site, 0, 0, cached->cause) : NULL;
    }
    return recent_context(caller.site, caller.via, package, cached->cause);
}

#endif
