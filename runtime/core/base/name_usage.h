/* What decides whether a name is kept. A service can make classes, code and threads for ever, so the core
 * forgets the names of those that are gone, except the most recent and the heaviest. Whatever was measured
 * under a forgotten name is folded into <overflow>. eviction.c has the steps. */
#ifndef APROF_BASE_NAME_USAGE_H
#define APROF_BASE_NAME_USAGE_H

#include "base/out_of_memory.h"

/* Names compete only with others of their sort. A name that nothing is measured under has NO_CATEGORY. */
typedef enum { NO_CATEGORY, FUNCTION_NAME, TYPE_NAME, THREAD_NAME, PACKAGE_NAME } NameCategory;

typedef struct {
    uint64_t used_at; /* by standing_clock */
    bool was_alive;   /* at the last fold */
    /* The rest is worked out during a fold. */
    bool is_alive; /* what it names exists, or blocks that were counted under it do */
    bool is_evicted;
    bool is_needed; /* a text that is part of a kept function's description */
    uint8_t category;
    float share; /* of the bytes or the time measured */
} NameUsage;

typedef struct {
    uint64_t clock;
    uint64_t new_names; /* since the last fold */
    uint64_t allowance; /* how many new names make the next fold due */
    void (*run)(void);
} EvictionSchedule;

EXTERN EvictionSchedule eviction;

enum { MIN_NAMES_BETWEEN_EVICTIONS = 8192 };

HOT void
usage_touch(NameUsage *usage)
{
    usage->used_at = ++eviction.clock;
}

HOT void
usage_add_weight(NameUsage *usage, NameCategory category, float share, bool is_alive)
{
    usage->category = category;
    usage->share += share;
    usage->is_alive |= is_alive;
}

HOT bool
eviction_is_due(void)
{
    return UNLIKELY(eviction.new_names >= eviction.allowance);
}

/* The caller may hold no text, site, stack, context or row, unless something alive keeps it. */
HOT void
evict_if_due(void)
{
    if (eviction_is_due()) {
        eviction.run();
    }
}

/* Sets is_evicted in each. It reorders the array. */
void usages_choose_evictions(NameUsage **usages, size_t count);
void usage_reset(NameUsage *usage); /* readies a kept one for the next fold */

#endif
