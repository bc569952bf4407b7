#include "attribution/contexts.h"
#include "attribution/activity.h"
#include "attribution/call_path.h"
#include "attribution/probe_jumps.h"
#include "attribution/threads.h"
#include "base/id_table.h"
#include "base/map.h"
#include "attribution/invalidation.h"

/* Bounds the memory of a program with ever new labels or threads. Past this many contexts, new ones lose
 * those, but their counts stay exact. */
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

void
contexts_choose_method(void)
{
    detail.is_exact = detail.callers && !detail.wants_samples && !stack_room.has_run_out;
    detail.is_sampled = detail.callers && !detail.is_exact;
}

void
contexts_begin(Detail wanted)
{
    detail = wanted;
    contexts_choose_method();
    tags_forget();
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
    stack_room = (StackRoom){.allowed = LEAST_ROOM_FOR_STACKS};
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
    context->caller = key.tags.imports && !key.site->function->file && key.package ? NULL : key.site;
    context->id = id + 1;
    context->hash_seed = hash >> 32;
    map_put(&contexts, hash, (uint64_t)context);
    return context;
}

/* Gives a key for which code in scope is not running itself the package that is being imported. */
static void
charge_to_import(ContextKey *key, bool has_caller)
{
    key->site = has_caller ? key->site : site_of_import(key->tags);
    key->package = package_imported_by(key->tags);
    key->cause = cause_in_import(key->cause);
}

/* Fills in the key's site, `via`, `package` and cause, and returns the frame that is charged, if any. That
 * may be another thread's, and *is_awaited then says so. */
HOT Frames
find_site(PyThreadState *thread, ContextKey *key, bool *is_awaited)
{
    Frames at = frames_of(thread), innermost = {0};
    const Frame *library = NULL;
    bool is_forwarded = false;
    while (at.frame) {
        CachedSite *cached = site_cache_get(at.frame);
        if (!innermost.frame && cached->verdict != HIDDEN) {
            innermost = at;
            key->cause = cached->cause;
        }
        if (cached->verdict == INSIDE) {
            const Site *site = cached->site;
            is_forwarded = cached->may_forward_requests && library && forwards_requests_to(site, library);
            break;
        }
        if (cached->package) {
            key->via = cached->package;
            key->package = key->package ? key->package : key->via;
            library = at.frame;
        }
        at = frames_moved_to(at, next_frame_to_check(at.frame, cached));
    }
    Frames waiting = !at.frame && innermost.frame ? frame_waiting_for(thread, &key->via) : (Frames){0};
    Frames charged = (*is_awaited = waiting.frame) ? waiting : is_forwarded ? (Frames){0} : at;
    if (!charged.frame) {
        key->via = key->package = 0;
    }
    Frame *frame = charged.frame ?: innermost.frame;
    key->site = frame ? site_cache_get(frame)->site : site_with_id(SITE_NO_FRAME);
    if (key->tags.imports && charged.frame != innermost.frame) {
        charge_to_import(key, charged.frame);
        return charged;
    }
    return charged.frame ? charged : innermost;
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
        (uint64_t)key->site->id << 36 | (uint64_t)key->via << 4 | key->is_sampled << 3 | key->cause;
    uint64_t hash = hash_mix(hash_mix(stack, where), (uint64_t)key->tags.thread << 32 | key->tags.label);
    return hash_mix(hash_mix(hash, (uint64_t)key->tags.imports << 32 | key->package), callees) | 1;
}

static Context *
context_for(ContextKey key, uint64_t stack, uint64_t callees)
{
    Context *context = context_find(context_hash(&key, stack, callees));
    if (!context && contexts.used >= MAX_DETAILED_CONTEXTS && (key.tags.label || key.tags.thread)) {
        key.tags.label = key.tags.thread = 0;
        context = context_find(context_hash(&key, stack, callees));
    }
    return context ?: context_add(context_hash(&key, stack, callees), key);
}

Context *
context_of_thread(PyThreadState *thread)
{
    if (detail.is_exact) {
        return context_with_stack(thread, NULL);
    }
    ContextKey key = {.tags = tagging.tags, .is_sampled = detail.is_sampled};
    bool is_awaited;
    Frame *frame = *current_frame_slot(thread), *charged = find_site(thread, &key, &is_awaited).frame;
    open_probe_if_needed(charged, key.cause);
    Context *context = recent_context(key.site, key.via, key.package, key.cause);
    if (!context) {
        context = context_for(key, 0, 0);
        *recent_context_for(context->caller, key.via, key.package, key.cause) = context;
    }
    if (charged && charged == frame && site_cache_get(frame)->verdict == INSIDE) {
        site_cache_get(frame)->context = context;
    }
    return context;
}

/* Memory that is not sampled still gets exact stacks once they have run out of room, for a quarter more. */
static bool
has_room_for_stack(void)
{
    return stack_room.used < stack_room.allowed + stack_room.allowed / 4;
}

static void
take_room_for_stack(size_t new_frames)
{
    stack_room.used += ROOM_OF_CONTEXT + new_frames;
    if (stack_room.used > stack_room.allowed && !stack_room.has_run_out) {
        fast_path.thread = NO_FAST_THREAD; /* the general path decides what follows */
    }
}

/* Finds the context by a walk of the stack, with at most `depth` callers. */
static OUTLINED Context *
context_with_callers(PyThreadState *thread, ContextKey key, const Frame *interrupted, uint32_t depth)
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
    uint64_t stack = stack_hash(callers, depth);
    Callees callees;
    callees.hash = 0;
    /* An import takes tens of thousands of paths through libraries, and has its chain instead. */
    if (key.via && depth && !key.tags.imports) {
        callees_read(&callees, frames_of(thread), is_awaited ? NULL : frame, depth + 1);
    }
    Context *context = context_find(context_hash(&key, stack, callees.hash));
    if (LIKELY(context)) {
        return context;
    }
    if (stack || callees.hash) {
        if (!has_room_for_stack()) {
            key.stack = STACK_OVERFLOW;
            return context_for(key, STACK_OVERFLOW, 0);
        }
        size_t known_frames = stacks_frame_count();
        key.stack = stack_intern(callers, depth, stack);
        key.callees = callees_intern(&callees);
        take_room_for_stack(stacks_frame_count() - known_frames);
    }
    return context_for(key, key.stack == STACK_OVERFLOW ? STACK_OVERFLOW : stack, callees.hash);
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
    bool is_import = key.tags.imports && !found.is_in_scope;
    if (is_import) {
        charge_to_import(&key, found.has_caller);
    }
    if (is_import && !found.has_caller) {
        return context_find(context_hash(&key, 0, 0));
    }
    open_probe_if_needed(found.charged, key.cause);
    return context_find(context_hash(&key, found.stack, is_import ? 0 : found.callees));
}

Context *
context_detailed(PyThreadState *thread, const Frame *interrupted)
{
    ContextKey key = {.tags = tagging.tags, .is_sampled = detail.is_sampled};
    return detail.is_exact ? context_with_stack(thread, interrupted)
                           : context_with_callers(thread, key, interrupted, 0);
}

Context *
context_with_stack(PyThreadState *thread, const Frame *interrupted)
{
    ContextKey key = {.tags = tagging.tags};
    bool is_ordinary = !interrupted && !thread->tracing && !awaiting_list && !fast_path.disabled;
    Context *context = LIKELY(is_ordinary) ? context_on_call_path(thread, key) : NULL;
    ASSERT(!context || memory_exhausted ||
           context == context_with_callers(thread, key, NULL, detail.callers));
    return LIKELY(context) ? context : context_with_callers(thread, key, interrupted, detail.callers);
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
    uint64_t signature = awaiting_list ? 0 : call_path_signature(innermost);
    if (UNLIKELY(!signature)) {
        return context_with_stack(thread, NULL);
    }
    signature ^= tagging.number * 0x9e3779b97f4a7c15;
    SignatureEntry *known = &contexts_by_signature[signature % SIGNATURE_CACHE_SIZE];
    if (UNLIKELY(known->signature != signature || (known->served && !none_is_called(known->served)))) {
        Context *context = context_with_stack(thread, NULL);
        PackageBits served = has_frame_in_scope(thread) ? 0 : packages_served_by(thread);
        if (served && !none_is_called(served)) {
            return context;
        }
        /* Cache the result only if the instruction is in the site cache. Otherwise nothing would change the
         * signatures when its code is freed. */
        *known = (SignatureEntry){site_cache_find(innermost) ? signature : 0, context, served};
    }
    ASSERT(memory_exhausted || known->context->key.stack == STACK_OVERFLOW ||
           known->context ==
               context_with_callers(thread, (ContextKey){.tags = tagging.tags}, NULL, detail.callers));
    return known->context;
}

Context *
context_of_paused_thread(PyThreadState *thread)
{
    return activity_of_stack(thread).own_work
               ? NULL
               : context_with_callers(thread, (ContextKey){.tags = tags_of_paused_thread(thread)}, NULL,
                                      detail.callers);
}

Context *
context_named(const char *name)
{
    return context_for((ContextKey){.site = site_named(name), .cause = BY_CALL}, 0, 0);
}

Context *
context_of_label(uint32_t label)
{
    return context_for((ContextKey){.site = site_with_id(SITE_NO_FRAME), .tags.label = label}, 0, 0);
}

void
context_weigh(const Context *context, float share, bool is_alive)
{
    const ContextKey *key = &context->key;
    usage_add_weight(&key->site->function->usage, FUNCTION_NAME, share, is_alive);
    usage_add_weight(text_usage(key->via), PACKAGE_NAME, share, is_alive);
    usage_add_weight(text_usage(key->package), PACKAGE_NAME, share, is_alive);
    usage_add_weight(text_usage(key->tags.imports), PACKAGE_NAME, share, is_alive);
    usage_add_weight(text_usage(key->tags.thread), THREAD_NAME, share, is_alive);
    stack_weigh(key->stack, share, is_alive);
    stack_weigh(key->callees, share, is_alive);
}

static bool
is_evicted(const ContextKey *key)
{
    return key->site->function->usage.is_evicted || text_usage(key->via)->is_evicted ||
           text_usage(key->tags.thread)->is_evicted || text_usage(key->tags.imports)->is_evicted ||
           text_usage(key->package)->is_evicted || stack_has_evicted_name(key->stack) ||
           stack_has_evicted_name(key->callees);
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
    key.tags.thread = text_after_eviction(key.tags.thread);
    key.tags.imports = text_after_eviction(key.tags.imports);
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
    stack_room.used -= context->key.stack > STACK_OVERFLOW || context->key.callees ? ROOM_OF_CONTEXT : 0;
    id_table_free(&stored, context->id - 1);
    return true;
}

void
contexts_sweep(void)
{
    map_remove_if(&contexts, free_if_evicted);
    contexts_begin(detail);
}
