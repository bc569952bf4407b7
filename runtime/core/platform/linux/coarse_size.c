#include "platform/linux/coarse_size.h"
#include "platform/clock.h"
#include "platform/mappings.h"
#include <stdlib.h>

enum {
    /* A new split takes milliseconds, so until then any change is taken to be anonymous. One is due before
     * that would raise the highest size by this part, and by SMALLEST_RISE, so that no file makes a peak. */
    RISE_PART = 64,
    SMALLEST_RISE = 1 << 20,
    /* It is also due after a change of LARGE_CHANGE, and after any other within one part in so many of the
     * time. */
    LARGE_CHANGE = 16 << 20,
    TIME_PARTS = 50,
    LARGEST_GUARD = 64 << 10,
    USUAL_STACK = 64 << 10, /* what a thread has written of its stack */
};

typedef struct {
    int64_t resident, anonymous;
    uintptr_t end_of_guard;
} Sums;

/* A thread's stack follows a small guard. That may have been joined with the reserved end of one of malloc's
 * arenas, and then reaches a little past a multiple of the piece. */
static bool
ends_with_guard(const MappingSize *size)
{
    Mapping mapping = size->mapping;
    uintptr_t overhang = mapping.end % COARSE_PIECE;
    return mapping.sort == ANONYMOUS_MAPPING && !size->is_writable && !size->resident &&
           (mapping.end - mapping.start <= LARGEST_GUARD || (overhang && overhang <= LARGEST_GUARD));
}

/* The kernel counts up to a whole piece of each stack, of which little is written and so takes memory. */
static void
add_mapping(const MappingSize *size, void *argument)
{
    Sums *sums = argument;
    bool is_stack = size->is_main_stack ||
                    (size->mapping.start == sums->end_of_guard && size->mapping.sort == ANONYMOUS_MAPPING);
    int64_t unused = (size->anonymous < COARSE_PIECE ? size->anonymous : COARSE_PIECE) - USUAL_STACK;
    sums->resident += size->resident;
    sums->anonymous += size->anonymous - (is_stack && unused > 0 ? unused : 0);
    sums->end_of_guard = ends_with_guard(size) ? size->mapping.end : 0;
}

static bool
is_split_due(int64_t resident, LastSplit *split)
{
    int64_t change = llabs(resident - PEEK(split->resident)), highest = PEEK(split->highest);
    int64_t anonymous = resident - PEEK(split->mapped), rise = anonymous - highest;
    return !highest || anonymous <= 0 || change >= LARGE_CHANGE ||
           (rise >= SMALLEST_RISE && rise >= highest / RISE_PART) ||
           (change && monotonic_ns() >= PEEK(split->next_at));
}

RoughSize
coarse_size_of(int listed_id, int64_t resident, LastSplit *split)
{
    if (!resident || !is_split_due(resident, split)) {
        int64_t mapped = resident ? PEEK(split->mapped) : 0;
        return (RoughSize){resident > mapped ? resident - mapped : 0, mapped};
    }
    Sums sums = {0};
    int64_t began = monotonic_ns();
    each_mapping_size(listed_id, add_mapping, &sums);
    POKE(split->next_at, began + (monotonic_ns() - began) * TIME_PARTS);
    if (!sums.anonymous) { /* it has ended, or is another user's */
        return (RoughSize){0};
    }
    POKE(split->mapped, sums.resident - sums.anonymous);
    POKE(split->resident, sums.resident);
    POKE(split->highest, sums.anonymous > PEEK(split->highest) ? sums.anonymous : PEEK(split->highest));
    return (RoughSize){sums.anonymous, sums.resident - sums.anonymous};
}
