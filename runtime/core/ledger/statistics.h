/* Numbers that are not about blocks: how often labels were entered, and what collections were like.
 *
 * Each is the `count` of a STATISTIC row, whose type is its name. So windows, resets, forks and the journal
 * treat them as they do the rest. model/statistics.py reads the names. All need the ledger to be on. */
#ifndef APROF_LEDGER_STATISTICS_H
#define APROF_LEDGER_STATISTICS_H

#include "ledger/rows.h"

void statistic_add(uint32_t label, const char *name, int64_t amount);
/* Counts a value in the histogram called `name`. It is rounded up to two figures. */
void statistic_observe(const char *name, int64_t value);

#endif
