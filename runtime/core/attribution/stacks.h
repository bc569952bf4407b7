/* Interned call stacks: memory grows with distinct stacks, not with events. */
#ifndef APROF_ATTRIBUTION_STACKS_H
#define APROF_ATTRIBUTION_STACKS_H

#include "attribution/site_cache.h"
#include "base/hash.h"

enum { MAX_STACKS = 250000, MAX_STACK_FRAMES = 16 << 20 };

/* The number of an interned stack. stack_frames() gives its length and then that many site ids, nearest
 * first. */
typedef uint32_t Stack;
enum { STACK_EMPTY = 0, STACK_OVERFLOW = 1 };

const uint32_t *stack_frames(Stack stack);

/* Identifies the stack that stack_intern() would store, without storing it. */
HOT uint64_t
stack_hash(Frame *frame, uint32_t depth)
{
    uint64_t hash = 0;
    for (; frame && depth; frame = frame->previous) {
        if (frame_code(frame)) {
            CachedSite *cached = site_cache_get(frame);
            if (cached->verdict != HIDDEN) {
                hash = hash_mix(hash, (uint64_t)cached->site);
                depth--;
            }
        }
    }
    return hash;
}

Stack stack_intern(Frame *frame, uint32_t depth, uint64_t hash);
void stacks_clear(void);

/* ---- Folding. A stack keeps its length, and has SITE_FOLDED for each forgotten function. ---- */

void stack_weigh(Stack stack, float share, bool is_alive);
bool stack_is_folded(Stack stack);
Stack stack_after_fold(Stack stack);
uint64_t stack_hash_after_fold(Stack stack);
void stacks_sweep(void); /* before functions_sweep() */

#endif
