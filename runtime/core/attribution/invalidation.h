/* Empties the caches that are keyed by an instruction's address, such as the site cache, the call path and
 * the ledger's predictions. */
#ifndef APROF_ATTRIBUTION_INVALIDATION_H
#define APROF_ATTRIBUTION_INVALIDATION_H

#include "attribution/code_objects.h"

void invalidate_all_instructions(void);
/* Call it before the code is freed and its addresses are reused. */
void invalidate_instructions_of(const Code *code);

EXTERN uint64_t invalidations; /* counts the calls of both */

/* Set by the ledger, which is a higher layer. It drops the predictions for addresses in [from, to). `regions`
 * is the code's prediction_regions, or all ones. */
EXTERN void (*on_instructions_invalidated)(uint64_t regions, const void *from, const void *to);

#endif
