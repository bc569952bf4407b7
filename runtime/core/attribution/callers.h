/* Finds the context of a frame that is out of scope, from the caches alone.
 *
 * That takes its nearest caller in scope, which may be hundreds of frames away. So a long walk marks the
 * frames that it passed, and notes its result for each. Python clears the mark when it reuses a frame's
 * memory, so a frame that still has one still has the same callers, and a later walk can end there. */
#ifndef APROF_ATTRIBUTION_CALLERS_H
#define APROF_ATTRIBUTION_CALLERS_H

#include "attribution/contexts.h"
#include "attribution/frame_notes.h"

/* Whether another thread may be waiting for a stack that has no frame in scope. */
HOT bool
may_be_awaited(Frame *frame)
{
    if (LIKELY(none_is_called(~(PackageBits)0))) {
        return false;
    }
    PackageBits packages = 0;
    for (; frame; frame = frame->previous) {
        const LibraryCode *code = library_cache_find(frame);
        const CachedSite *cached = code ? NULL : site_cache_find(frame);
        Text package = code ? code->package : cached ? cached->package : 0;
        packages |= package ? bit_of_package(package) : code || cached ? 0 : ~(PackageBits)0;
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

/* Walks outwards from `frame`. *package gets that of the innermost frame that has one. Returns false if a
 * cache lacks something, or if another thread's frame may be the one to charge. */
HOT bool
find_caller(Frame *frame, Caller *caller, Text *package)
{
    Frame *innermost = frame, *library = NULL;
    uint32_t steps = 0;
    while (frame) {
        const LibraryCode *code = library_cache_find(frame);
        const CachedSite *cached = code ? NULL : site_cache_find(frame);
        if (UNLIKELY(!code && !cached)) {
            return false;
        }
        if (!code && cached->verdict == INSIDE) {
            if (UNLIKELY(!end_walk_at(cached, library, caller))) {
                return false;
            }
            break;
        }
        Text own = code ? code->package : cached->package;
        if (!own) {
            frame = frame->previous;
            continue;
        }
        caller->via = own;
        *package = *package ?: own;
        bool shares_verdict = code ? code->module_shares_verdict : cached->module_shares_verdict;
        const PyObject *shared_globals = shares_verdict ? frame->f_globals : NULL;
        do {
            const FrameNote *note = note_of(library = frame);
            steps += !note && frame_takes_marks(frame);
            *caller = note ? note->caller : *caller;
            frame = note ? NULL : frame->previous;
        } while (frame && frame->f_globals == shared_globals && frame_code(frame));
    }
    if (steps >= STEPS_WORTH_MARKING) {
        note_frames(innermost, library, *caller);
    }
    return LIKELY(caller->site) || caller->forwards_requests || !(awaiting_list || may_be_awaited(innermost));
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
    if (UNLIKELY(!cached || !find_caller(frame, &caller, &package))) {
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
