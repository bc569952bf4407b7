/* The ledger's general path: charges an allocation, a resize or a free to the right rows, whatever state the
 * process is in. The hooks call it for every event that their fast paths do not handle. */
#ifndef APROF_LEDGER_EVENTS_H
#define APROF_LEDGER_EVENTS_H

#include "ledger/ledger.h"

/* Calls `catch_up` if it is due. It may add rows, so the caller must hold no pointer to one. */
void ledger_catch_up(void);

void ledger_uncharge(void *block); /* for what the interpreter allocated on the profiler's behalf */

/* Commits the pending block, and returns the context to charge the current request to. It is NULL if the
 * request is not the program's, or the ledger is not counting. */
Context *ledger_context(void);

/* Each is called after the underlying allocator, except that a free is noted before it. */
void *ledger_note_object(void *block, size_t size, Context *context);
void ledger_note_buffer(void *block, size_t size, Context *context);
void ledger_note_resize(void *old_block, void *block, size_t size, Context *context);
void ledger_note_free(void *block);

#endif
