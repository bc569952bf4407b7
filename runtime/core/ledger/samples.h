/* Records the whole stack of a sample of the blocks, beside rows that stay exact.
 *
 * Each context counts down the bytes to its next sample, and that block stands for all bytes since the last
 * one. A large block is always taken, and stands for itself. The gaps come from a sequence that depends on
 * nothing but the program's allocations, so the same program gives the same sample. */
#ifndef APROF_LEDGER_SAMPLES_H
#define APROF_LEDGER_SAMPLES_H

#include "ledger/block_index.h"

/* Larger blocks are counted down apart. Most are scratch space, such as a regular expression's, which would
 * otherwise be sampled as densely as the objects that the same context keeps. */
HOT Countdown *
countdown_for(Context *context, size_t size)
{
    return &context->countdowns[size >= HAS_RECORD];
}

/* Counts a block towards the context's next sample. If the block is that sample, this changes nothing and
 * returns false, and the block must take the general path. */
HOT bool
passes_unsampled(Context *context, size_t size)
{
    if (LIKELY(!detail.is_sampled)) {
        return true;
    }
    Countdown *countdown = countdown_for(context, size);
    if (UNLIKELY(size >= countdown->bytes_left || size >= countdown->large_size)) {
        return false;
    }
    countdown->bytes_left -= size;
    return true;
}

/* For the general path. The first reads the stack if a sample is due. The second follows once the block is in
 * the index. */
void samples_note_request(void *block, size_t size, Context *context);
void samples_enter_requested(void);
EXTERN void *requested_sample; /* the block between the two, or NULL */

HOT void
samples_note_entered(const void *block)
{
    if (UNLIKELY(block == requested_sample)) {
        samples_enter_requested();
    }
}

/* Does both, for a block that is in the index again. Any growth was charged to the row `growth`. */
void samples_note_resized(void *block, size_t size, int64_t change, RowId growth, Context *context);

/* The fractions of a block's charges, in bytes and in count, that turned out to be scratch space. */
typedef struct {
    RowId row; /* where the ledger has put it */
    double bytes, count;
} Scratch;

/* For a block whose record `is_sampled`. */
void samples_note_free(const void *block);
void samples_carry_charges(const void *old_block, const void *block); /* if a probe may still claim it */
void samples_note_scratch(const void *block, Scratch scratch);
void samples_note_claim(const void *block, RowId to);

void samples_note_untouched(const void *block, int64_t bytes);
void samples_forget_untouched(void);
void samples_note_heap_peak(void);
void samples_note_peak(bool is_own, bool is_joint); /* of the footprint */

/* Returns 1 + the index of the block's stack and gives its weight, or returns 0. A walker may call it. */
uint32_t sample_of(const void *block, int64_t *weight);

/* Goes over from exact stacks to sampled ones, if the exact ones have used up their room. */
void samples_take_over_if_due(void);

void samples_keep_names(void); /* keeps the stacks' functions from being evicted */
void samples_renumber_rows(const RowId *new_ids);
void samples_clear(void);

#endif
