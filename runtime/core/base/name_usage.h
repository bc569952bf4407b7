/* Tracks how each name is used, and chooses which names to evict.
 *
 * A service can create classes, code and threads for ever, and the core's tables would grow with it. So the
 * core evicts the names of those that no longer exist, except for the most recently used and those that
 * account for the most bytes or time. Whatever was measured under an evicted name is reported under
 * <overflow>. eviction.c runs the steps. */
#ifndef APROF_BASE_NAME_USAGE_H
#define APROF_BASE_NAME_USAGE_H

#include "base/out_of_memory.h"

/* A name competes only with others of its category. A name under which nothing was measured has NO_CATEGORY,
 * and is evicted as soon as it is dead. */
typedef enum { NO_CATEGORY, FUNCTION_NAME, TYPE_NAME, THREAD_NAME, PACKAGE_NAME } NameCategory;

typedef struct {
    uint64_t used_at; /* the value of eviction.clock at the last use */
    bool was_alive;   /* at the last eviction */
    /* The remaining fields are computed during an eviction. */
    bool is_alive; /* the named thing exists, or blocks that were counted under it do */
    bool is_evicted;
    bool is_needed; /* a kept function's description refers to this text */
    uint8_t category;
    float share; /* its fraction of the bytes or the time measured */
} NameUsage;

typedef struct {
    uint64_t clock;
    uint64_t new_names; /* since the last eviction */
    uint64_t allowance; /* how many new names make the next eviction due */
    void (*run)(void);
} EvictionSchedule;

EXTERN EvictionSchedule eviction;

/* An eviction reads every table, so it waits for as many new names as a category may keep dead ones. */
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

/* An eviction frees texts, sites, stacks and contexts, and renumbers rows. So the caller may hold none of
 * those, unless something that is alive keeps it. */
HOT void
evict_if_due(void)
{
    if (eviction_is_due()) {
        eviction.run();
    }
}

/* Sets is_evicted in each item. It overwrites the array. */
void usages_choose_evictions(NameUsage **usages, size_t count);
void usage_reset(NameUsage *usage); /* prepares a kept name for the next eviction */

#endif
