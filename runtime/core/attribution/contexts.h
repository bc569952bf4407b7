/* Decides which context an allocation is charged to. A context is a site, with whatever else the profile
 * tells apart: the library that was called, the callers, the thread and the label. */
#ifndef APROF_ATTRIBUTION_CONTEXTS_H
#define APROF_ATTRIBUTION_CONTEXTS_H

#include "attribution/stacks.h"
#include "attribution/detail.h"
#include "attribution/library_threads.h"
#include "attribution/tags.h"

typedef struct {
    Site *site;
    Text via; /* the out-of-scope package that the site called, or 0 */
    /* If there is a `via`, the package of the innermost frame. In an import, it is the package being imported
     * for all blocks that code in scope did not make itself. */
    Text package;
    Tags tags;
    Stack stack, callees;
    Cause cause;
    /* Samples say nothing of the blocks from before sampling began or after it ended, so those are apart. */
    bool is_sampled;
} ContextKey;

/* When a context's next block is sampled: see ledger/samples.h. All zeros makes the first one a sample. */
typedef struct {
    uint32_t bytes_left;
    uint32_t large_size; /* a block of this size or more is always sampled */
    uint32_t gap;        /* the mean of the gap that is being counted down */
    uint32_t taken;
    int32_t alive;      /* of the samples taken */
    int64_t live_bytes; /* that those stand for */
} Countdown;

struct Context {
    ContextKey key;
    /* The site by which `recent_contexts` knows it: the key's, or NULL if that only stands for an import. */
    const Site *caller;
    uint32_t id, hash_seed;
    /* The remaining fields belong to the ledger. They are here so that the hooks reach them without a
     * lookup. */
    uint32_t buffer, growth; /* the ids of the context's BUFFER and GROWTH rows, once it has them */
    Countdown countdowns[2]; /* for small blocks, and for larger ones */
    bool makes_objects;
    uint16_t blocks_to_trace; /* see native/traced_blocks.h */
};

/* Sets what contexts record, and empties the caches that lead to them. */
void contexts_begin(Detail wanted);
void contexts_choose_method(void); /* call it when exact stacks have run out of room */
void contexts_clear(void);         /* frees every context */

/* Returns the current context of a thread that is not in a trace function, and not running a collection
 * inside an allocation. This and the next three need `tagging` to have the thread's tags. */
Context *context_of_thread(PyThreadState *thread);

/* Returns the current context of the running thread, whatever its state. `interrupted` is the frame whose
 * display set off the running collection, or NULL. */
Context *context_detailed(PyThreadState *thread, const Frame *interrupted);

/* Returns the running thread's context with its exact stack, even while others are sampled. */
Context *context_with_stack(PyThreadState *thread, const Frame *interrupted);

/* A quicker context_with_stack(), for a thread that is not in a trace function. */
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

/* A direct-mapped cache of contexts without callers. A collision costs only a lookup in the full table. */
enum { RECENT_CONTEXTS = 1 << 12 };
EXTERN Context *recent_contexts[RECENT_CONTEXTS];

HOT Context **
recent_context_for(const Site *caller, Text via, Text package, Cause cause)
{
    uint64_t key = (uintptr_t)caller + ((uint64_t)tagging.number << 48) + ((uint64_t)via << 32) +
                   ((uint64_t)package << 20) + cause;
    return &recent_contexts[key * 0x9e3779b97f4a7c15 / (UINT64_MAX / RECENT_CONTEXTS + 1)];
}

HOT Context *
recent_context(const Site *caller, Text via, Text package, Cause cause)
{
    Context *context = *recent_context_for(caller, via, package, cause);
    const ContextKey *key = context ? &context->key : NULL;
    bool is_same = key && context->caller == caller && key->via == via && key->package == package &&
                   key->cause == cause && tags_are_equal(key->tags, tagging.tags);
    return is_same ? context : NULL;
}

/* An import's blocks are kept apart by their cause only if a tool made them. */
HOT Cause
cause_in_import(Cause cause)
{
    return cause == BY_TRACE_FUNCTION || cause == BY_RESUME ? cause : BY_CALL;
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
    Context *context = cached ? cached->context : NULL;
    return context && tags_are_equal(context->key.tags, tagging.tags) ? context : NULL;
}

#endif
