/* The ledger's general path: charges an allocation, a resize or a free to the right rows, whatever state the
 * process is in. The hooks call it for every event that their fast paths do not handle. */
#ifndef APROF_LEDGER_EVENTS_H
#define APROF_LEDGER_EVENTS_H

#include "ledger/ledger.h"

/* Calls `ledger.catch_up` if that is due. Rows may be added and so may move: the caller must hold no pointer
 * to one. */
void ledger_catch_up(void);

void ledger_uncharge(void *block); /* takes back a block that Python allocated only for the profiler */

/* Commits the pending block, and returns the context to charge the current request to. It is NULL if the
 * request is not the program's, or the ledger is not counting. */
Context *ledger_context(void);

/* The general path. Most events never come here, because hooks/allocators.c counts them on its fast paths.
 * Call ledger_note_free() before the underlying allocator, and the others after it. */
void *ledger_note_object(void *block, size_t size, Context *context);
void ledger_note_buffer(void *block, size_t size, Context *context);
void ledger_note_resize(void *old_block, void *block, size_t size, Context *context);
void ledger_note_free(void *block);

#endif
