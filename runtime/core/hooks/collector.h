/* Watches the cycle collector: its pauses, and which rows' objects it meets and frees. */
#ifndef APROF_HOOKS_COLLECTOR_H
#define APROF_HOOKS_COLLECTOR_H

#include "cpython/compat.h"

enum { GENERATIONS = 3 };

typedef struct {
    int64_t count, total_ns, worst_ns;
} Pauses;

typedef struct {
    Pauses pauses[GENERATIONS];
    int64_t passes;       /* over the whole heap: full collections, and finished rounds of increments */
    bool has_been_walked; /* whether the process was copied for a walk of its heap */
} Collector;

EXTERN Collector collector;

int collector_prepare(void);
void collector_watch(void);
void collector_unwatch(void);

#endif
