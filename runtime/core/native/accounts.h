/* An account sums what one library has allocated from one origin. Any thread can change an account, but only
 * the GIL's holder can change a row. So the sums wait in the accounts until they are settled, in memory that
 * does not grow with the number of events. Call all of these with the native lock. */
#ifndef APROF_NATIVE_ACCOUNTS_H
#define APROF_NATIVE_ACCOUNTS_H

#include "native/origins.h"
#include "native/block_table.h"

typedef struct {
    int64_t live_bytes;    /* in the rows */
    uint32_t events;       /* since the last settling */
    bool needs_gil_holder; /* the last settling left something out */
    bool has_lost_blocks;  /* for lack of memory */
} Accounts;

EXTERN Accounts accounts;

/* The block that a new one was resized from. All zeros if there was none. */
typedef struct {
    uintptr_t address;
    NativeBlock block;   /* its account is 0 if it is from before the start */
    uint64_t generation; /* tells whether the accounts have been cleared since */
} Resized;

/* Takes the block out of the table, but leaves it live in its account until the resize ends. */
Resized accounts_begin_resize(uintptr_t address);
void accounts_end_resize(Resized old, bool is_freed); /* if not, the resize failed and the block lives on */

/* If it was resized, the resize must have been ended. Returns the block's account, or 0. */
uint32_t accounts_note_block(uintptr_t address, size_t size, Resized old, Origin origin,
                             const Library *library);
/* For an account that is still open. Returns false, and does nothing, unless the block fits an entry. */
bool accounts_note_small_block(uintptr_t address, size_t size, uint32_t id);
void accounts_note_free(NativeBlock block);

/* Moves the sums to the rows, with the peak that they passed through. `holder` is the calling thread if it
 * holds the GIL. Otherwise it is NULL, and the caller must have blocked the GIL. */
void accounts_flush(PyThreadState *holder);

/* A thread can allocate before the call that started it has begun to wait for it. So from the first of these
 * to the second, what no call is waiting for is kept apart, and is the call's if nothing has been settled
 * meanwhile. */
void accounts_note_new_thread(Context *starter);
void accounts_note_wait(Context *context);

void accounts_close_all(void); /* new blocks get new accounts, as they must in a new window */
void accounts_renumber_rows(const RowId *new_ids);
void accounts_clear(void);
void accounts_abandon(void); /* forgets every block, without reading what may be half changed */

#endif
