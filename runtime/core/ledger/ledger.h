/* The ledger's general path: charges an allocation, a resize or a free to the right rows, whatever state
 * the process is in. The sources call it for every event that their fast paths do not handle.
 *
 * A block from the object allocator has no header yet, so its type is unknown. It waits as the pending
 * block, and is committed to a row at the next event. Rows are therefore always complete, and a snapshot
 * never scans the heap. */
#ifndef APROF_LEDGER_LEDGER_H
#define APROF_LEDGER_LEDGER_H

#include "ledger/types.h"
#include "attribution/activity.h"
#include "attribution/contexts.h"

typedef struct {
    void *block;
    const struct Prediction *prediction;
    Entry *slot; /* its reserved slot in the index; NULL with the placeholder */
} Pending;

typedef struct {
    void *block;
    size_t size;
    Context *context; /* NULL if the block is the profiler's own */
} Untyped;

typedef struct {
    bool on;
    Pending pending;
    /* On 3.11 allocating an object can start a collection before the header is written. The block waits
     * here until the collection is over. */
    Untyped interrupted;
    const Frame *interrupted_display; /* the frame that asked for that block, if it was running a display */
    PyThreadState *collecting_thread; /* the thread that is inside a collection, or NULL */
    StackId collecting_stack;
    void *last_bytearray; /* the newest bytearray, while it lives; see is_bytearray_contents() */
    int64_t unknown_resizes, unknown_resize_bytes; /* of blocks that predate the window */
    uint64_t general_events; /* lets a test allocation show that the hooks are still called */
    /* Told of every charge, and of every typed object, while the call tracer runs. */
    void (*observer)(Context *context, int64_t bytes, int64_t objects);
    /* Enters what has happened outside Python's allocators. It is due when the fast path has been
     * interrupted, and at `catch_up_at` by the coarse clock, unless that is 0. */
    void (*catch_up)(void);
    int64_t catch_up_at;
    /* Frees a block of the object allocator's from inside a hook, without the hooks of other tools. */
    void (*free_block)(void *block);
} Ledger;

EXTERN Ledger ledger;

#endif
