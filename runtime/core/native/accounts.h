/* An account sums the malloc blocks that one library has allocated for one origin (see native/origins.h),
 * with one native stack (see native/call_stacks.h).
 *
 * Any thread can call malloc, but rows may change only under the GIL. So the sums wait in accounts until they
 * are flushed to the rows. Unlike a queue of events, accounts take memory that does not grow with the number
 * of calls. Call all of these functions with the native lock. */
#ifndef APROF_NATIVE_ACCOUNTS_H
#define APROF_NATIVE_ACCOUNTS_H

#include "native/origins.h"
#include "native/block_table.h"
#include "native/unwinding.h"
#include "ledger/touched.h"

/* The hooks clear a new block up to this size, so that a walk finds no stale pointers in it. Clearing a
 * larger one could bring in pages that the program would have left alone. */
enum { LARGEST_CLEARED = 2048 };

typedef struct {
    int64_t live_bytes;    /* flushed to the rows so far */
    uint32_t events;       /* since the last flush */
    bool needs_gil_holder; /* the last flush could not find a row for some account */
    bool has_lost_blocks;  /* some blocks went uncounted for lack of memory */
} Accounts;

EXTERN Accounts accounts;
EXTERN Map large_malloc_blocks; /* see ledger/touched.h; a block's owner is its account */

/* Set by native/scheduler.c. A flush calls it when the rows are at the highest that they reached. */
EXTERN void (*accounts_at_highest)(void);

RowId row_of_account(uint32_t id); /* NO_ROW until the account is first flushed */

const Library *library_of_account(uint32_t id);

/* The old block of a resize. All zeros if the new block did not come from a resize. */
typedef struct {
    uintptr_t address;
    NativeBlock block;   /* its account is 0 if it was allocated before counting began */
    uint64_t generation; /* shows whether the accounts have been cleared since the resize began */
} Resized;

/* Takes the block out of the table, but leaves it live in its account until the resize ends. */
Resized accounts_begin_resize(uintptr_t address);
/* If not freed, the resize failed and the block lives on. */
void accounts_end_resize(Resized old, bool is_freed);

/* Counts a new block, and returns its account or 0. If the block came from a resize, call
 * accounts_end_resize() first. */
uint32_t accounts_note_block(uintptr_t address, size_t size, Resized old, Origin origin,
                             const Library *library, NativeCall call);
/* A shortcut for a block with the same origin and library as an open account. Returns false, and counts
 * nothing, unless the block fits in a leaf of the block table. */
bool accounts_note_small_block(uintptr_t address, size_t size, uint32_t sibling, NativeCall call);
void accounts_note_free(uintptr_t address, NativeBlock block);

/* Moves the accounts' sums to the rows, including any peak that they reached in between. `holder` is the
 * calling thread if it holds the GIL. Otherwise `holder` is NULL, and the caller must have blocked the GIL
 * with gil_block_if_free(). */
void accounts_flush(PyThreadState *holder);

/* A library's new thread can allocate before the Python call that started it has begun to wait, so those
 * blocks have no origin yet. Call the first function when a call starts a thread, and the second when a call
 * begins to wait. If both have the same context and no flush came between, the blocks are charged to that
 * context. */
void accounts_note_new_thread(Context *starter);
void accounts_note_wait(Context *context);

void accounts_close_all(void); /* new blocks get new accounts, as they must in a new window */
void accounts_renumber_rows(const RowId *new_ids);
void accounts_clear(void);
/* Forgets every block without reading the tables, which a fork may have left half changed. */
void accounts_abandon(void);

#endif
