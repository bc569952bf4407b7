/* Watches the cycle collector: its pauses, and which rows' objects it meets and frees. */
#ifndef APROF_COLLECTOR_H
#define APROF_COLLECTOR_H

#include "tables.h"

enum { GENERATIONS = 3 };

typedef struct {
    int64_t count, total_ns, worst_ns;
} Pauses;

typedef struct {
    PyThreadState *inside; /* the thread that is collecting */
    Pauses pauses[GENERATIONS];
} Collector;

extern Collector collector;

bool collector_is_where_expected(void); /* reads only */
int collector_prepare(void);
void collector_watch(void);
void collector_unwatch(void);

#endif
