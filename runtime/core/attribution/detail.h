/* How much a context records besides its site. contexts_begin() sets it. */
#ifndef APROF_ATTRIBUTION_DETAIL_H
#define APROF_ATTRIBUTION_DETAIL_H

#include "platform/compiler.h"

typedef struct {
    uint32_t callers; /* frames to record above the allocating one */
    bool threads;
    bool wants_samples;
    /* How blocks from Python's allocators get their callers, if there are any to record. Exact stacks give
     * way to sampled ones when they run out of room. Other memory has exact ones either way. */
    bool is_exact, is_sampled;
} Detail;

EXTERN Detail detail;

/* The room that exact stacks take, in frames. A context that has a stack counts as ROOM_OF_CONTEXT more, for
 * its rows. A unit comes to about 16 bytes, in the core or while the profile is saved. */
enum { ROOM_OF_CONTEXT = 48, LEAST_ROOM_FOR_STACKS = 1 << 20 };

typedef struct {
    int64_t used, allowed;
    bool has_run_out; /* until counting stops */
} StackRoom;

EXTERN StackRoom stack_room;

#endif
