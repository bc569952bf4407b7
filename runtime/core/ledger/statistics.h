/* Statistics are numbers that are not about blocks: how often labels were entered, and how long collections
 * took.
 *
 * Each is stored as the `count` of a STATISTIC row whose type is the statistic's name, so windows, resets,
 * forks and the journal need no special case for them. profile/statistics.py reads the names. These functions
 * need the ledger to be on. */
#ifndef APROF_LEDGER_STATISTICS_H
#define APROF_LEDGER_STATISTICS_H

#include "ledger/rows.h"

void statistic_add(uint32_t label, const char *name, int64_t amount);
/* Counts a value in the histogram called `name`. The bucket is the value rounded up to two significant
 * figures. */
void statistic_observe(const char *name, int64_t value);

#endif
