/* Bounds the core's memory in a program that keeps making classes, code or threads. base/standing.h says
 * which names are kept. */
#ifndef APROF_FOLDING_H
#define APROF_FOLDING_H

#include "cpython/compat.h"

/* The one place where rows are merged or renumbered, and where texts, functions, sites, stacks and contexts
 * are freed before the end. It runs no Python code. Lower layers reach it through fold_if_due(), once they
 * have committed the pending block. */
void fold_dead_names(void);

#endif
