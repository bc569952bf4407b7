/* Notes the native stacks of some blocks from Python's allocators, to say which C function made the objects
 * whose references were lost.
 *
 * Doing that for every object would cost too much. So a walk of the heap picks the lines whose objects are
 * being lost, their next blocks are traced, and the next walk looks up those that are still there. These
 * functions need the GIL. */
#ifndef APROF_NATIVE_TRACED_BLOCKS_H
#define APROF_NATIVE_TRACED_BLOCKS_H

#include "ledger/rows.h"
#include "native/unwinding.h"

/* A row, and how many of its objects or buffers have no holder that a walk can see. */
typedef struct {
    RowId row;
    uint32_t unheld;
} Suspect;

enum { MAX_SUSPECTS = 16 };

/* Takes the rows that have the most, in that order, and traces those that have gained since the last call. */
void trace_suspects(const Suspect suspects[MAX_SUSPECTS]);

/* For a new or resized block of a context that has `blocks_to_trace`. */
void trace_block(void *block, size_t size, Context *context, NativeCall call);

const char *traced_stack(const void *block, size_t size, const Context *context); /* or NULL */
void traced_blocks_clear(void);

#endif
