/* The ledger's state between events. events.h has the functions that count an event.
 *
 * A block from the object allocator has no header yet, so its type is unknown. It waits as the pending block,
 * and is committed to a row at the next event. Rows are therefore always complete, and a snapshot never has
 * to scan the heap. */
#ifndef APROF_LEDGER_LEDGER_H
#define APROF_LEDGER_LEDGER_H

#include "ledger/types.h"
#include "attribution/activity.h"
#include "attribution/contexts.h"

typedef struct {
    void *block;
    const struct Prediction *prediction;
    Entry *slot; /* the block's reserved slot in the index; NULL if the prediction is the placeholder */
} Pending;

/* A block whose type has not been read yet. */
typedef struct {
    void *block;
    size_t size;
    Context *context; /* NULL if the block is the profiler's own */
} Untyped;

typedef struct {
    bool on;
    Pending pending;
    /* On 3.11, allocating an object can start a collection before the object's header is written. That block
     * waits here until the collection is over. */
    Untyped interrupted;
    const Frame *interrupted_display; /* the frame that asked for that block, if it was running a display */
    PyThreadState *collecting_thread; /* the thread that is inside a collection, or NULL */
    StackId collecting_stack;
    void *last_bytearray; /* the newest bytearray, while it lives; see is_bytearray_contents() */
    int64_t unknown_resizes, unknown_resize_bytes; /* resizes of blocks that are not in the index */
    /* A count by which hooks/installation.c sees whether the hooks are still called. */
    uint64_t general_events;
    /* Set by the call tracer while it runs. It is called for every charge, and for every object once its type
     * is known. */
    void (*observer)(Context *context, int64_t bytes, int64_t objects);
    /* Brings the rows up to date with malloc and resident memory. It is set by native/scheduler.c. A call is
     * due when the fast path has been interrupted, and when the coarse clock reaches a nonzero
     * `catch_up_at`. */
    void (*catch_up)(void);
    int64_t catch_up_at;
    /* Set by native/scheduler.c too. It is called before a large block is freed, which may end a peak. */
    void (*before_release)(size_t size);
    /* Frees a block of the object allocator from inside a hook, bypassing any hooks that other tools have put
     * above ours. */
    void (*free_block)(void *block);
} Ledger;

EXTERN Ledger ledger;

#endif
