/* The invariant check of a checking build. It recounts the ledger from the block index, and compares each
 * cache with the data that it caches. It aborts at the first disagreement, and changes nothing that a profile
 * shows. */
#ifndef APROF_LEDGER_INVARIANTS_H
#define APROF_LEDGER_INVARIANTS_H

#include "cpython/compat.h"

#ifdef APROF_CHECKED

/* Call these only between events, with the main GIL. They do nothing unless the ledger is counting. */
void invariants_check(void);
void invariants_count_event(void); /* checks at intervals that grow with the cost of a check */

#else

HOT void
invariants_check(void)
{
}

HOT void
invariants_count_event(void)
{
}

#endif

#endif
