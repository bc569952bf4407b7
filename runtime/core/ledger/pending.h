/* The pending block is the newest block from the object allocator, whose header the interpreter has yet to
 * write. At the next event it is committed: its type is read, and it is entered in a row and in the index. */
#ifndef APROF_LEDGER_PENDING_H
#define APROF_LEDGER_PENDING_H

#include "ledger/ledger.h"
#include "ledger/peak_watch.h"
#include "ledger/predictions.h"
#include "ledger/row_lookup.h"
#include "ledger/samples.h"

void ledger_commit(void); /* commits the pending block, and the interrupted one if its collection is over */
void commit_pending_general(void); /* only if there is a pending block */
void commit_interrupted(void);

void commit_pending_if_typed(void); /* for callers that may run before the header is written */

/* Whether code outside the hooks may read the pending block. If another tool has replaced the allocator since
 * pending_trust_allocator(), the block may have been freed without the hooks seeing it. */
bool pending_is_trusted(void);
void pending_trust_allocator(void); /* call it when allocations are known to reach the hooks */

/* Makes a block pending that has no prediction. Unless `requester` is all zeros, committing the block stores
 * a new prediction in `pair`. */
void make_pending_unpredicted(void *block, size_t size, Context *context, Requester requester,
                              PredictionPair *pair);

/* There is room for only one pending block, so each event must commit the previous one first. One of the
 * profiler's own blocks does not count as pending: it belongs in no row, so it may be overwritten. */
HOT bool
nothing_is_pending(void)
{
    return !ledger.pending.block || (is_placeholder(ledger.pending.prediction) && !placeholder.context);
}

HOT void *
make_pending(void *block, Entry *reserved, const Prediction *prediction, size_t size)
{
    ASSERT(is_placeholder(prediction) || (nothing_is_pending() && is_reserved_for(reserved, block)));
    erase_type_words(block, size);
    ledger.pending.block = block;
    ledger.pending.prediction = prediction;
    ledger.pending.slot = reserved;
    return block;
}

/* The block may set a peak, so it must be among the samples before the heap grows. */
HOT void
after_entering(void *block, RowId row, size_t size)
{
    samples_note_entered(block);
    heap_grew(size);
    peak_watches_change(row, size);
}

HOT void
enter_block(void *block, RowId row, size_t size)
{
    row_add_block(row, size);
    block_add(block, row, size);
    after_entering(block, row, size);
}

/* Commits the pending block if its prediction matches and no new peak is due. It calls no function. If it
 * returns false, nothing has changed. */
HOT bool
commit_pending_fast(void)
{
    if (!ledger.pending.block) {
        return true;
    }
    const Prediction *prediction = matching_prediction(ledger.pending.prediction, ledger.pending.block);
    if (!prediction || !heap_has_room(prediction->size)) {
        return false;
    }
    ASSERT(is_reserved_for(ledger.pending.slot, ledger.pending.block));
    Prediction known = *prediction;
    heap_take_room(known.size);
    row_add_block(known.row, known.size);
    *ledger.pending.slot += entry_delta_for(known.row, known.size);
    ledger.pending.block = NULL;
    return true;
}

HOT void
commit_pending(void)
{
    if (!commit_pending_fast()) {
        commit_pending_general();
    }
}

#endif
