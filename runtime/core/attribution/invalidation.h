/* Empties the three caches that are keyed by an instruction's address: the site cache, the call path and the
 * ledger's predictions. */
#ifndef APROF_ATTRIBUTION_INVALIDATION_H
#define APROF_ATTRIBUTION_INVALIDATION_H

#include "attribution/code_objects.h"

void invalidate_all_instructions(void);
void invalidate_instructions_of(const Code *code); /* before it dies, and other code takes its addresses */

/* Tells the ledger, which also caches by instruction address, that what it knows of the addresses in
 * [from, to) no longer holds. `regions` is the code's prediction_regions, or all ones. */
EXTERN void (*on_instructions_invalidated)(uint64_t regions, const void *from, const void *to);

#endif
