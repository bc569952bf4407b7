/* Types the pending block. Most are what their context's last block of that size was, which one
 * comparison confirms. */
#ifndef APROF_PENDING_H
#define APROF_PENDING_H

#include "ledger.h"

/* Only for blocks that are small enough to have no record. */
typedef struct Guess {
    Context *context;
    PyTypeObject *type;
    uint32_t size;
    uint32_t type_word;
    RowId row;
} __attribute__((aligned(32))) Guess;

enum { GUESS_COUNT = 1 << 12 };
extern Guess guesses[GUESS_COUNT];
extern const Guess no_guess;

void forget_guesses(void);
void settle_unguessed(Pending pending);
void settle_interrupted(void);

HOT Guess *
guess_for(const Context *context, size_t size)
{
    return &guesses[(context->guess_seed + size) % GUESS_COUNT];
}

HOT void
make_pending(void *block, size_t size, Context *context)
{
    const Guess *guess = context ? guess_for(context, size) : &no_guess;
    bool fits = guess->context == context && guess->size == size;
    erase_type_words(block, size);
    ledger.pending = (Pending){block, size, context, fits ? guess : &no_guess};
}

/* A pre-header holds pointers or nothing where a shorter header has its reference count. */
HOT bool
pending_is_as_guessed(void)
{
    const Guess *guess = ledger.pending.guess;
    const uintptr_t *words = ledger.pending.block;
    return words[guess->type_word] == (uintptr_t)guess->type && guess->row != NO_ROW &&
           (guess->type_word == FIRST_TYPE_WORD ||
            (words[0] - 1 >= UINT16_MAX && words[guess->type_word - 3] - 1 >= UINT16_MAX));
}

HOT void
enter_block(void *block, RowId row, size_t size)
{
    row_enter(row, size);
    block_add(block, row, size);
    heap_grew(size);
}

/* Enters a small block without making a call, or changes nothing and returns false. */
HOT bool
enter_block_quickly(void *block, RowId row, size_t size)
{
    Entry *slot = cached_slot(block);
    int64_t live_bytes = rows.live_bytes + size;
    if (UNLIKELY(!slot || *slot || live_bytes >= rows.next_peak)) {
        return false;
    }
    *slot = entry_for(block, row, size);
    rows.live_bytes = live_bytes;
    row_enter(row, size);
    return true;
}

HOT void
settle_pending(void)
{
    Pending pending = ledger.pending;
    if (!pending.block) {
        return;
    }
    bool guessed = pending_is_as_guessed();
    ledger.pending.block = NULL;
    if (guessed) {
        enter_block(pending.block, pending.guess->row, pending.size);
    }
    else {
        settle_unguessed(pending);
    }
}

/* The same without making a call. If it returns false the block is still pending. */
HOT bool
settle_pending_quickly(void)
{
    Pending *pending = &ledger.pending;
    if (pending->block) {
        if (!pending_is_as_guessed() || !enter_block_quickly(pending->block, pending->guess->row, pending->size)) {
            return false;
        }
        pending->block = NULL;
    }
    return true;
}

#endif
