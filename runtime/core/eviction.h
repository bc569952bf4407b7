/* Evicts dead names, which bounds the core's memory in a program that keeps creating classes, code or
 * threads. base/name_usage.h says which names are kept. */
#ifndef APROF_EVICTION_H
#define APROF_EVICTION_H

#include "cpython/compat.h"

/* This is the only place where rows are merged or renumbered, and where texts, functions, sites, stacks and
 * contexts are freed before the profiler stops. It runs no Python code. Lower layers call it through
 * evict_if_due(), after committing the pending block. */
void evict_dead_names(void);

#endif
