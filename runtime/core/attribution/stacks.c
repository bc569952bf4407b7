#include "attribution/stacks.h"
#include "base/id_table.h"
#include "base/map.h"

static const uint32_t fixed[] = {[STACK_EMPTY] = 0, [STACK_OVERFLOW] = 1, SITE_OVERFLOW};
enum { FIRST_STORED = STACK_OVERFLOW + 1 };

static IdTable stored;
static size_t stored_frames;
static Map stacks_by_hash;

const uint32_t *
stack_frames(Stack stack)
{
    ASSERT(stack < FIRST_STORED || stored.slots.items[stack - FIRST_STORED]);
    return stack < FIRST_STORED ? fixed + stack : stored.slots.items[stack - FIRST_STORED];
}

/* Returns where the new stack's site ids go, or NULL if memory has run out. */
static uint32_t *
stack_new(uint64_t hash, uint32_t length, Stack *stack)
{
    uint32_t id, *frames = map_make_room(&stacks_by_hash)
                               ? id_table_new(&stored, (1 + length) * sizeof *frames, &id)
                               : NULL;
    *stack = frames ? id + FIRST_STORED : STACK_OVERFLOW;
    if (!frames) {
        return NULL;
    }
    map_put(&stacks_by_hash, hash, *stack);
    stored_frames += frames[0] = length;
    return frames + 1;
}

/* Returns how many frames the stack has. It writes their sites' ids unless `ids` is NULL. */
static uint32_t
read_frames(Frames at, uint32_t depth, uint32_t *ids)
{
    uint32_t length = 0;
    for (; at.frame && length < depth; at = frames_next(at)) {
        CachedSite *cached = site_cache_get(at.frame);
        if (cached->verdict != HIDDEN) {
            if (ids) {
                ids[length] = cached->site->id;
            }
            length++;
        }
    }
    return length;
}

Stack
stack_intern(Frames at, uint32_t depth, uint64_t hash)
{
    if (!hash) {
        return STACK_EMPTY;
    }
    Stack stack = map_get(&stacks_by_hash, hash);
    if (stack) {
        return stack;
    }
    if (stacks_by_hash.used >= MAX_STACKS || stored_frames >= MAX_STACK_FRAMES || memory_exhausted) {
        return STACK_OVERFLOW;
    }
    uint32_t length = read_frames(at, depth, NULL), *ids = stack_new(hash, length, &stack);
    if (ids) {
        read_frames(at, length, ids);
    }
    return stack;
}

void
callees_read(Callees *callees, Frames at, const Frame *caller, uint32_t depth)
{
    /* A ring buffer of the outermost frames seen so far. */
    const Site *innermost = NULL, *latest[MAX_CALLEES];
    uint32_t others = 0;
    for (; at.frame != caller; at = frames_next(at)) {
        const CachedSite *cached = frame_code(at.frame) ? site_cache_get(at.frame) : NULL;
        if (cached && cached->verdict != HIDDEN) {
            *(innermost ? &latest[others++ % MAX_CALLEES] : &innermost) = cached->site;
        }
    }
    uint32_t kept = Py_MIN(others, callees_kept(depth)), count = 0;
    if (innermost) {
        callees->sites[count++] = innermost;
    }
    if (kept < others) {
        callees->sites[count++] = site_with_id(SITE_OMITTED);
    }
    for (uint32_t i = others - kept; i < others; i++) {
        callees->sites[count++] = latest[i % MAX_CALLEES];
    }
    callees->count = count;
    callees->hash = 0;
    while (count--) {
        callees->hash = sequence_append(callees->hash, (uint64_t)callees->sites[count]);
    }
}

Stack
callees_intern(const Callees *callees)
{
    Stack stack = callees->hash ? map_get(&stacks_by_hash, callees->hash) : STACK_EMPTY;
    if (stack || !callees->hash) {
        return stack;
    }
    uint32_t *ids = stack_new(callees->hash, callees->count, &stack);
    for (uint32_t i = 0; ids && i < callees->count; i++) {
        ids[i] = callees->sites[i]->id;
    }
    return stack;
}

size_t
stacks_frame_count(void)
{
    return stored_frames;
}

void
stacks_clear(void)
{
    id_table_clear(&stored);
    stored_frames = 0;
    map_clear(&stacks_by_hash);
}

void
stack_weigh(Stack stack, float share, bool is_alive)
{
    const uint32_t *frames = stack_frames(stack);
    for (uint32_t i = 1; i <= frames[0]; i++) {
        usage_add_weight(&site_with_id(frames[i])->function->usage, FUNCTION_NAME, share, is_alive);
    }
}

bool
stack_has_evicted_name(Stack stack)
{
    const uint32_t *frames = stack_frames(stack);
    for (uint32_t i = 1; i <= frames[0]; i++) {
        if (site_with_id(frames[i])->function->usage.is_evicted) {
            return true;
        }
    }
    return false;
}

uint64_t
stack_hash_after_eviction(Stack stack)
{
    const uint32_t *frames = stack_frames(stack);
    uint64_t hash = 0;
    for (uint32_t i = frames[0]; i; i--) {
        hash = sequence_append(hash, (uint64_t)site_after_eviction(site_with_id(frames[i])));
    }
    return stack == STACK_OVERFLOW ? STACK_OVERFLOW : hash;
}

/* MAX_STACKS is not checked here, because each stack that this adds replaces at least one other. */
Stack
stack_after_eviction(Stack stack)
{
    if (!stack_has_evicted_name(stack)) {
        return stack;
    }
    const uint32_t *frames = stack_frames(stack);
    uint64_t hash = stack_hash_after_eviction(stack);
    Stack merged = map_get(&stacks_by_hash, hash);
    uint32_t *ids = merged ? NULL : stack_new(hash, frames[0], &merged);
    for (uint32_t i = 0; ids && i < frames[0]; i++) {
        ids[i] = site_after_eviction(site_with_id(frames[i + 1]))->id;
    }
    return merged;
}

static bool
free_if_evicted(uint64_t stack)
{
    if (!stack_has_evicted_name(stack)) {
        return false;
    }
    stored_frames -= stack_frames(stack)[0];
    id_table_free(&stored, stack - FIRST_STORED);
    return true;
}

void
stacks_sweep(void)
{
    map_remove_if(&stacks_by_hash, free_if_evicted);
}
