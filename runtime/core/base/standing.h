/* What decides whether a name is kept. A service can make classes, code and threads for ever, so the core
 * forgets the names of those that are gone, except the most recent and the heaviest. Whatever was measured
 * under a forgotten name is folded into <overflow>. folding.c has the steps. */
#ifndef APROF_BASE_STANDING_H
#define APROF_BASE_STANDING_H

#include "base/memory.h"

/* Names compete only with others of their sort. A name that nothing is measured under has NO_SORT. */
typedef enum { NO_SORT, FUNCTION_NAME, TYPE_NAME, THREAD_NAME, PACKAGE_NAME } Sort;

typedef struct {
    uint64_t used_at; /* by standing_clock */
    bool was_alive;   /* at the last fold */
    /* The rest is worked out during a fold. */
    bool is_alive; /* what it names exists, or blocks that were counted under it do */
    bool is_folded;
    bool is_needed; /* a text that is part of a kept function's description */
    uint8_t sort;
    float share; /* of the bytes or the time measured */
} Standing;

typedef struct {
    uint64_t clock;
    uint64_t new_names; /* since the last fold */
    uint64_t allowance; /* how many new names make the next fold due */
    void (*fold)(void);
} Folding;

EXTERN Folding folding;

enum { MIN_NAMES_BETWEEN_FOLDS = 8192 };

HOT void
standing_touch(Standing *standing)
{
    standing->used_at = ++folding.clock;
}

HOT void
standing_weigh(Standing *standing, Sort sort, float share, bool is_alive)
{
    standing->sort = sort;
    standing->share += share;
    standing->is_alive |= is_alive;
}

HOT bool
fold_is_due(void)
{
    return UNLIKELY(folding.new_names >= folding.allowance);
}

/* The caller may hold no text, site, stack, context or row, unless something alive keeps it. */
HOT void
fold_if_due(void)
{
    if (fold_is_due()) {
        folding.fold();
    }
}

/* Sets is_folded in each. It reorders the array. */
void standings_decide(Standing **standings, size_t count);
void standing_end_fold(Standing *standing); /* readies a kept one for the next fold */

#endif
