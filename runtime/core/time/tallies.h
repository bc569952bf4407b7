/* The sampler's sums: one for each site, stack, label and thread that it has seen. */
#ifndef APROF_TIME_TALLIES_H
#define APROF_TIME_TALLIES_H

#include "attribution/stacks.h"

typedef struct {
    uint32_t site, label;
    Stack callers;
    Text thread;
    int64_t samples, nanoseconds;
} Tally;

void tallies_add(Tally tally);
PyObject *tallies_export(void); /* a list of SamplerRow */
void tallies_clear(void);

/* ---- Folding ---- */

size_t tally_count(void);
void tallies_weigh(void);
void tallies_fold(void);

#endif
