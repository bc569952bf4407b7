/* Keeps a costly job to a share of the time. All zeros is a budget with nothing spent. */
#ifndef APROF_BASE_TIME_BUDGET_H
#define APROF_BASE_TIME_BUDGET_H

#include "platform/clock.h"

typedef struct {
    int64_t paid_off_at; /* on the monotonic clock, which all processes share */
} TimeBudget;

/* The job may run ahead of its share by this much time, so that a short burst is not held up. */
enum { TIME_BUDGET_CREDIT_NS = 1000000000 };

static inline bool
budget_allows(TimeBudget *budget)
{
    return PEEK(budget->paid_off_at) < monotonic_ns() + TIME_BUDGET_CREDIT_NS;
}

/* Pays for a job that began at `began`, and that may take one part in `parts` of the time. */
static inline void
budget_spend(TimeBudget *budget, int64_t began, int parts)
{
    int64_t since = PEEK(budget->paid_off_at) > began ? PEEK(budget->paid_off_at) : began;
    POKE(budget->paid_off_at, since + (monotonic_ns() - began) * parts);
}

#endif
