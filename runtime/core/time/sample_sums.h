/* The sampler's sums: one for each site, stack, label and thread that it has seen. */
#ifndef APROF_TIME_SAMPLE_SUMS_H
#define APROF_TIME_SAMPLE_SUMS_H

#include "attribution/stacks.h"

typedef struct {
    uint32_t site, label;
    Stack callers;
    Text thread;
    int64_t samples, nanoseconds;
} SampleSum;

void sample_sums_add(SampleSum sum);
PyObject *sample_sums_export(void); /* a list of SamplerRow */
void sample_sums_clear(void);

/* ---- Eviction ---- */

size_t sample_sums_count(void);
void sample_sums_weigh(void);
void sample_sums_merge_evicted(void);

#endif
