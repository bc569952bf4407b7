/* An account sums what one library has allocated from one origin. Any thread can change an account, but only
 * the GIL's holder can change a row. So the sums wait in the accounts until they are settled, in memory that
 * does not grow with the number of events. Call all of these with the native lock. */
#ifndef APROF_NATIVE_ACCOUNTS_H
#define APROF_NATIVE_ACCOUNTS_H

#include "native/callers.h"
#include "native/block_table.h"

typedef struct {
    int64_t live_bytes;    /* in the rows */
    uint32_t events;       /* since the last settling */
    bool needs_gil_holder; /* the last settling left something out */
    bool has_lost_blocks;  /* for lack of memory */
} Accounts;

EXTERN Accounts accounts;

/* `old` is the block that was resized into this one, whose free has been noted, or all zeros. */
void accounts_note_block(uintptr_t address, size_t size, NativeBlock old, Origin origin, const Library *library);
void accounts_note_free(NativeBlock block);

/* Moves the sums to the rows, with the peak that they passed through. `holder` is the calling thread if it
 * holds the GIL. Otherwise it is NULL, and the caller must have blocked the GIL. */
void accounts_settle(PyThreadState *holder);

void accounts_close_all(void); /* new blocks get new accounts, as they must in a new window */
void accounts_renumber_rows(const RowId *new_ids);
void accounts_clear(void);

#endif
