/* Interned call stacks: memory grows with distinct stacks, not with events. */
#ifndef APROF_ATTRIBUTION_STACKS_H
#define APROF_ATTRIBUTION_STACKS_H

#include "attribution/frames.h"
#include "attribution/site_cache.h"
#include "base/hash.h"

/* These bound the memory of a program with ever new stacks: the frames alone then take 64 MB. Stacks that
 * come later read <overflow>. */
enum { MAX_STACKS = 250000, MAX_STACK_FRAMES = 16 << 20 };

/* The number of an interned stack. stack_frames() gives its length and then that many site ids, nearest
 * first. */
typedef uint32_t Stack;
enum { STACK_EMPTY = 0, STACK_OVERFLOW = 1 };

const uint32_t *stack_frames(Stack stack);

/* Identifies the stack that stack_intern() would store, without storing it. */
HOT uint64_t
stack_hash(Frames at, uint32_t depth)
{
    SequenceEnd end = EMPTY_SEQUENCE;
    for (; at.frame && depth; at = frames_next(at)) {
        if (frame_code(at.frame)) {
            CachedSite *cached = site_cache_get(at.frame);
            if (cached->verdict != HIDDEN) {
                end = sequence_prepend(end, (uint64_t)cached->site);
                depth--;
            }
        }
    }
    return end.hash;
}

Stack stack_intern(Frames at, uint32_t depth, uint64_t hash);

/* Callees are the frames inside a call to out-of-scope code, innermost first. If there are more than `depth`,
 * the list keeps the running frame, then SITE_OMITTED, then the frames nearest the call. MAX_CALLEES caps
 * `depth`, since the list lives on the C stack. */
enum { MAX_CALLEES = 256 };

typedef struct {
    uint64_t hash;
    uint32_t count;
    const Site *sites[MAX_CALLEES + 1];
} Callees;

/* How many callees are kept besides the running frame. */
HOT uint32_t
callees_kept(uint32_t depth)
{
    return Py_MIN(depth, (uint32_t)MAX_CALLEES) - 1;
}

void callees_read(Callees *callees, Frames innermost, const Frame *caller, uint32_t depth);
Stack callees_intern(const Callees *callees);

size_t stacks_frame_count(void); /* over all stacks */
void stacks_clear(void);

/* ---- Eviction. A stack keeps its length, with SITE_EVICTED in place of each evicted function. ---- */

void stack_weigh(Stack stack, float share, bool is_alive);
bool stack_has_evicted_name(Stack stack);
Stack stack_after_eviction(Stack stack);
uint64_t stack_hash_after_eviction(Stack stack);
void stacks_sweep(void); /* call it before functions_sweep() */

#endif
