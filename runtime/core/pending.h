/* Enters the pending block in its row, once it has a header. */
#ifndef APROF_PENDING_H
#define APROF_PENDING_H

#include "guesses.h"
#include "ledger.h"

void settle_pending_in_general(void); /* only if there is a pending block */
void settle_interrupted(void);

/* Without a guess. If `place` is not NULL, one is made for next time, and kept in `pair`. */
void make_pending_unguessed(void *block, size_t size, Context *context, const void *place, GuessPair *pair);

HOT void *
make_pending(void *block, Entry *reserved, const Guess *guess, size_t size)
{
    erase_type_words(block, size);
    ledger.pending.block = block;
    ledger.pending.guess = guess;
    ledger.pending.slot = reserved;
    return block;
}

HOT void
enter_block(void *block, RowId row, size_t size)
{
    row_enter(row, size);
    block_add(block, row, size);
    heap_grew(size);
}

/* Makes no call. If it returns false, the block is still pending. */
HOT bool
settle_pending_quickly(void)
{
    if (!ledger.pending.block) {
        return true;
    }
    const Guess *guess = guess_that_holds(ledger.pending.guess, ledger.pending.block);
    if (!guess || !heap_has_room(guess->size)) {
        return false;
    }
    Guess known = *guess;
    heap_take_room(known.size);
    row_enter(known.row, known.size);
    *ledger.pending.slot += known.filling;
    ledger.pending.block = NULL;
    return true;
}

HOT void
settle_pending(void)
{
    if (!settle_pending_quickly()) {
        settle_pending_in_general();
    }
}

#endif
