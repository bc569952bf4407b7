/* Charges every block to a row, from wrappers around Python's allocators.
 *
 * A block from the object allocator has no header yet, so it waits as `pending` and is typed at
 * the next event. Rows are therefore always complete, and a snapshot never scans the heap. */
#ifndef APROF_LEDGER_LEDGER_H
#define APROF_LEDGER_LEDGER_H

#include "ledger/types.h"
#include "attribution/activity.h"
#include "attribution/contexts.h"

typedef struct {
    void *block;
    const struct Prediction *prediction;
    Entry *slot; /* reserved, unless the prediction is placeholder */
} Pending;

typedef struct {
    void *block;
    size_t size;
    Context *context; /* NULL for the profiler's own */
} Untyped;

typedef struct {
    bool on;
    Pending pending;
    Untyped interrupted;              /* allocated just before a collection, and still without a header */
    const Frame *interrupted_display; /* its frame, if a display asked for it, until the collection ends */
    PyThreadState *collecting_thread; /* the thread that is inside a collection, or NULL */
    void *last_bytearray;
    int64_t unknown_resizes, unknown_resize_bytes; /* of blocks that predate the window */
    uint64_t general_events;
    /* Told of every charge, and of every typed object, while the call tracer runs. */
    void (*observer)(Context *context, int64_t bytes, int64_t objects);
} Ledger;

EXTERN Ledger ledger;

void ledger_commit(void);
void ledger_uncharge(void *block); /* for what the interpreter allocated on the profiler's behalf */

/* The general path, right for any event; allocators.c has shortcuts for the common ones.
 * The context is NULL if the request is not the program's. Asking leaves nothing pending. */
Context *ledger_context(void);
void *ledger_note_object(void *block, size_t size, Context *context);
void ledger_note_buffer(void *block, size_t size, Context *context);
void ledger_note_resize(void *old_block, void *block, size_t size, Context *context);
void ledger_note_free(void *block);

#endif
