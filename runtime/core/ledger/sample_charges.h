/* Keeps what a block's samples added to their stacks' bytes and counts allocated.
 *
 * The ledger moves a block's charges to other rows when the block is trimmed or claimed. The samples' weights
 * have to follow, or those rows would be divided among the wrong callers. */
#ifndef APROF_LEDGER_SAMPLE_CHARGES_H
#define APROF_LEDGER_SAMPLE_CHARGES_H

#include "ledger/sample_thinning.h"

/* A list, with one item for each stack that the block was sampled in as it grew. All zeros is empty. */
typedef struct SampledCharges {
    uint32_t stack; /* its index in the table, unless `bytes` is 0 */
    int64_t count, bytes;
    struct SampledCharges *next;
} SampledCharges;

EXTERN int64_t sampled_bytes; /* the sum of all stacks' bytes allocated, outside imports */

/* Adds to a stack's weights, and to the list, whose further items come from `pool`. */
void sample_charges_add(SampledCharges *charges, uint32_t stack, int64_t count, int64_t bytes, Pool **pool);

/* Moves a share of their bytes to the same frames in another row, which also gains a share of their count. */
void sample_charges_split(SampledCharges *charges, RowId row, double share_of_bytes, double share_of_count);

void sample_charges_undo(SampledCharges *charges); /* takes them out of their stacks, and empties the list */
void sample_charges_forget(SampledCharges *charges); /* only empties the list */
void sample_charges_thin(SampledCharges *charges, const Thinned *fates);

#endif
