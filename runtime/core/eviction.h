/* Bounds the core's memory in a program that keeps making classes, code or threads. base/name_usage.h says
 * which names are kept. */
#ifndef APROF_EVICTION_H
#define APROF_EVICTION_H

#include "cpython/compat.h"

/* The one place where rows are merged or renumbered, and where texts, functions, sites, stacks and contexts
 * are freed before the end. It runs no Python code. Lower layers reach it through evict_if_due(), once they
 * have committed the pending block. */
void evict_dead_names(void);

#endif
