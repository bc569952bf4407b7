#include "attribution/contexts.h"
#include "attribution/activity.h"
#include "attribution/call_path.h"
#include "attribution/probe_jumps.h"
#include "attribution/threads.h"
#include "base/id_table.h"
#include "base/map.h"
#include "attribution/invalidation.h"

/* Bounds the memory of a program with ever new stacks or labels. Past this many contexts, new ones lose their
 * stack, label and thread, but their counts stay exact. */
enum { MAX_DETAILED_CONTEXTS = 1 << 20 };

_Static_assert(BY_RESUME < 8, "context_hash() packs a cause into 3 bits");

static IdTable stored;
static Map contexts;
static Context fallback_context; /* used when there is no memory for a new context; its id is 0 */
Context *recent_contexts[RECENT_CONTEXTS];

typedef struct {
    uint64_t signature;
    Context *context;
    PackageBits served; /* if the stack has no frame in scope, the packages whose callers may wait for it */
} SignatureEntry;

/* A direct-mapped cache from a call path's signature to its context. It never needs emptying, because
 * whatever frees a context also changes every signature. */
enum { SIGNATURE_CACHE_SIZE = 1 << 14 };
static SignatureEntry contexts_by_signature[SIGNATURE_CACHE_SIZE];

static PyThreadState *named_thread;
static uint64_t named_thread_id;
static Text name_of_named_thread;

void
contexts_begin(uint32_t callers, bool threads)
{
    detail = (Detail){callers, threads, callers || threads || label_variable};
    named_thread = NULL;
    called.is_known = false;
    memset(recent_contexts, 0, sizeof recent_contexts);
    invalidate_all_instructions();
}

void
contexts_clear(void)
{
    id_table_clear(&stored);
    map_clear(&contexts);
    fallback_context = (Context){0};
}

static Context *
context_find(uint64_t hash)
{
    return (Context *)map_get(&contexts, hash);
}

static Context *
context_add(uint64_t hash, ContextKey key)
{
    uint32_t id;
    Context *context = map_make_room(&contexts) ? id_table_new(&stored, sizeof *context, &id) : NULL;
    if (!context) {
        fallback_context.key = (ContextKey){.site = site_with_id(SITE_OVERFLOW)};
        return &fallback_context;
    }
    context->key = key;
    context->id = id + 1;
    context->hash_seed = hash >> 32;
    map_put(&contexts, hash, (uint64_t)context);
    return context;
}

/* Fills in the key's site, `via`, `package` and cause, and returns the frame that is charged. That may be
 * another thread's, and *is_awaited then says so. */
HOT Frames
find_site(PyThreadState *thread, ContextKey *key, bool *is_awaited)
{
    Frames at = frames_of(thread), innermost = {0};
    *is_awaited = false;
    const Frame *library = NULL;
    while (at.frame) {
        CachedSite *cached = site_cache_get(at.frame);
        if (!innermost.frame && cached->verdict != HIDDEN) {
            innermost = at;
            key->cause = cached->cause;
        }
        if (cached->verdict == INSIDE) {
            key->site = cached->site;
            if (cached->may_forward_requests && library && forwards_requests_to(key->site, library)) {
                break;
            }
            return at;
        }
        if (cached->package) {
            key->via = cached->package;
            key->package = key->package ? key->package : key->via;
            library = at.frame;
        }
        at = frames_moved_to(at, next_frame_to_check(at.frame, cached));
    }
    Frames waiting = !at.frame && innermost.frame ? frame_waiting_for(thread, &key->via) : (Frames){0};
    if ((*is_awaited = waiting.frame)) {
        key->site = site_cache_get(waiting.frame)->site;
        return waiting;
    }
    key->via = key->package = 0;
    key->site = innermost.frame ? site_cache_get(innermost.frame)->site : site_with_id(SITE_NO_FRAME);
    return innermost;
}

/* A display such as `[a, b]` can allocate nothing but its result, so it needs no probe to find it. */
HOT void
open_probe_if_needed(Frame *frame, Cause cause)
{
    if (frame && cause != BY_DISPLAY && UNLIKELY(!site_cache_get(frame)->opened)) {
        probe_open(frame, site_cache_get(frame));
    }
}

HOT uint64_t
context_hash(const ContextKey *key, uint64_t stack, uint64_t callees)
{
    uint64_t where =
        (uint64_t)key->site->id << 36 | (uint64_t)key->via << 4 | key->importing << 3 | key->cause;
    uint64_t hash = hash_mix(hash_mix(stack, where), (uint64_t)key->thread << 32 | key->label);
    return (key->package || callees ? hash_mix(hash_mix(hash, key->package), callees) : hash) | 1;
}

static Context *
context_for(ContextKey key, uint64_t stack, uint64_t callees)
{
    uint64_t hash = context_hash(&key, stack, callees);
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
    bool is_awaited;
    Frame *frame = *current_frame_slot(thread), *charged = find_site(thread, &key, &is_awaited).frame;
    open_probe_if_needed(charged, key.cause);
    Context *context = recent_context(key.site, key.via, key.package, key.cause);
    if (!context) {
        context = *recent_context_for(key.site, key.via, key.package, key.cause) = context_for(key, 0, 0);
    }
    if (charged && charged == frame && site_cache_get(frame)->verdict == INSIDE) {
        site_cache_get(frame)->context = context;
    }
    return context;
}

static Text
name_of_running_thread(PyThreadState *thread)
{
    /* A new thread has no name until `threading` registers it, so an empty name is looked up again next
     * time. */
    if (thread != named_thread || thread->id != named_thread_id || !name_of_named_thread) {
        named_thread = thread;
        named_thread_id = thread->id;
        name_of_named_thread = thread_name(thread);
    }
    return name_of_named_thread;
}

static OUTLINED Context *
context_with_callers(PyThreadState *thread, ContextKey key, const Frame *interrupted)
{
    bool is_awaited;
    Frames charged = find_site(thread, &key, &is_awaited);
    Frame *frame = charged.frame;
    if (thread->tracing) {
        key.cause = BY_TRACE_FUNCTION;
    }
    open_probe_if_needed(frame, key.cause);
    if (frame == interrupted && key.cause == BY_DISPLAY) {
        key.cause = BY_OTHER_INSTRUCTION; /* the collection is allocating, not the display */
    }
    Frames callers = frame ? frames_next(charged) : charged;
    uint64_t stack = stack_hash(callers, detail.callers);
    Callees callees;
    callees.hash = 0;
    /* Callees are not recorded during imports. Imports take tens of thousands of paths through libraries, and
     * reports sum them into one line anyway. */
    if (key.via && detail.callers && !key.importing) {
        callees_read(&callees, frames_of(thread), is_awaited ? NULL : frame, detail.callers + 1);
    }
    Context *context = context_find(context_hash(&key, stack, callees.hash));
    if (LIKELY(context)) {
        return context;
    }
    /* As the table fills up, detail is dropped in stages: callees at half the limit, and then the stack,
     * label and thread. */
    key.callees = callees.hash && contexts.used >= MAX_DETAILED_CONTEXTS / 2 ? STACK_OVERFLOW
                                                                             : callees_intern(&callees);
    uint64_t callees_hash = key.callees == STACK_OVERFLOW ? STACK_OVERFLOW : callees.hash;
    if ((context = context_find(context_hash(&key, stack, callees_hash)))) {
        return context;
    }
    if (contexts.used >= MAX_DETAILED_CONTEXTS) {
        key.label = key.thread = 0;
        key.stack = STACK_OVERFLOW;
    }
    else {
        key.stack = stack_intern(callers, detail.callers, stack);
    }
    return context_for(key, key.stack == STACK_OVERFLOW ? STACK_OVERFLOW : stack, callees_hash);
}

/* Returns the context that context_with_callers() would, but from the cached call path. Returns NULL if the
 * path cannot be used or the context does not exist yet. */
HOT Context *
context_on_call_path(PyThreadState *thread, ContextKey key)
{
    Attribution found;
    Text via;
    if (!call_path_attribute(*current_frame_slot(thread), &found) ||
        (found.has_no_scope && frame_waiting_for(thread, &via).frame)) {
        return NULL;
    }
    key.site = found.site;
    key.via = found.via;
    key.package = found.package;
    key.cause = found.cause;
    open_probe_if_needed(found.charged, key.cause);
    return context_find(context_hash(&key, found.stack, key.importing ? 0 : found.callees));
}

HOT ContextKey
key_of_running_thread(PyThreadState *thread)
{
    return (ContextKey){
        .label = label_variable ? label_of_running_thread(thread) : 0,
        .thread = detail.threads ? name_of_running_thread(thread) : 0,
    };
}

Context *
context_detailed(PyThreadState *thread, const Frame *interrupted)
{
    ContextKey key = key_of_running_thread(thread);
    key.importing = activity_now().importing > 0;
    bool is_ordinary = !interrupted && !thread->tracing && !awaiting_list && !fast_path.disabled;
    Context *context = LIKELY(is_ordinary) ? context_on_call_path(thread, key) : NULL;
    ASSERT(!context || memory_exhausted || context == context_with_callers(thread, key, NULL));
    return LIKELY(context) ? context : context_with_callers(thread, key, interrupted);
}

static bool
has_frame_in_scope(PyThreadState *thread)
{
    Frames at = frames_of(thread);
    while (at.frame && site_cache_get(at.frame)->verdict != INSIDE) {
        at = frames_next(at);
    }
    return at.frame;
}

Context *
context_by_signature(PyThreadState *thread, const Frame *innermost)
{
    ContextKey key = key_of_running_thread(thread);
    uint64_t signature = awaiting_list ? 0 : call_path_signature(innermost);
    if (UNLIKELY(!signature)) {
        return context_detailed(thread, NULL);
    }
    signature ^= ((uint64_t)key.thread << 32 | key.label) * 0x9e3779b97f4a7c15;
    SignatureEntry *known = &contexts_by_signature[signature % SIGNATURE_CACHE_SIZE];
    if (UNLIKELY(known->signature != signature || (known->served && !none_is_called(known->served)))) {
        Context *context = context_detailed(thread, NULL);
        PackageBits served = has_frame_in_scope(thread) ? 0 : packages_served_by(thread);
        if (served && !none_is_called(served)) {
            return context;
        }
        /* Cache the result only if the instruction is in the site cache. Otherwise nothing would change the
         * signatures when its code is freed. */
        *known = (SignatureEntry){site_cache_find(innermost) ? signature : 0, context, served};
    }
    ASSERT(memory_exhausted || known->context->key.stack == STACK_OVERFLOW ||
           known->context->key.callees == STACK_OVERFLOW ||
           known->context == context_with_callers(thread, key, NULL));
    return known->context;
}

Context *
context_of_paused_thread(PyThreadState *thread)
{
    Activity activity = activity_of_stack(thread);
    if (activity.own_work) {
        return NULL;
    }
    ContextKey key = {
        .importing = activity.importing > 0,
        .label = label_of_paused_thread(thread),
        .thread = detail.threads ? thread_name(thread) : 0,
    };
    return context_with_callers(thread, key, NULL);
}

Context *
context_named(const char *name)
{
    return context_for((ContextKey){.site = site_named(name), .cause = BY_CALL}, 0, 0);
}

Context *
context_of_label(uint32_t label)
{
    return context_for((ContextKey){.site = site_with_id(SITE_NO_FRAME), .label = label}, 0, 0);
}

void
context_weigh(const Context *context, float share, bool is_alive)
{
    const ContextKey *key = &context->key;
    usage_add_weight(&key->site->function->usage, FUNCTION_NAME, share, is_alive);
    usage_add_weight(text_usage(key->via), PACKAGE_NAME, share, is_alive);
    usage_add_weight(text_usage(key->package), PACKAGE_NAME, share, is_alive);
    usage_add_weight(text_usage(key->thread), THREAD_NAME, share, is_alive);
    stack_weigh(key->stack, share, is_alive);
    stack_weigh(key->callees, share, is_alive);
}

static bool
is_evicted(const ContextKey *key)
{
    return key->site->function->usage.is_evicted || text_usage(key->via)->is_evicted ||
           text_usage(key->thread)->is_evicted || text_usage(key->package)->is_evicted ||
           stack_has_evicted_name(key->stack) || stack_has_evicted_name(key->callees);
}

Context *
context_after_eviction(Context *context)
{
    ContextKey key = context->key;
    if (!is_evicted(&key)) {
        return context;
    }
    key.site = site_after_eviction(key.site);
    key.via = text_after_eviction(key.via);
    key.package = text_after_eviction(key.package);
    key.thread = text_after_eviction(key.thread);
    key.stack = stack_after_eviction(key.stack);
    key.callees = stack_after_eviction(key.callees);
    return context_for(key, stack_hash_after_eviction(key.stack), stack_hash_after_eviction(key.callees));
}

void
contexts_renumber_rows(const uint32_t *new_ids)
{
    MAP_EACH(item, &contexts) {
        Context *context = (Context *)item->value;
        context->buffer = new_ids[context->buffer];
        context->growth = new_ids[context->growth];
    }
}

static bool
free_if_evicted(uint64_t value)
{
    Context *context = (Context *)value;
    if (!is_evicted(&context->key)) {
        return false;
    }
    id_table_free(&stored, context->id - 1);
    return true;
}

void
contexts_sweep(void)
{
    map_remove_if(&contexts, free_if_evicted);
    contexts_begin(detail.callers, detail.threads);
}
