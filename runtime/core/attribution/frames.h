/* Iterates over a thread's frames, innermost first.
 *
 * A coroutine can run a greenlet on its own behalf, as async SQLAlchemy does. That greenlet's chain of frames
 * ends without leading back to the coroutine, so the iteration continues through the frames that are awaiting
 * the greenlet. */
#ifndef APROF_ATTRIBUTION_FRAMES_H
#define APROF_ATTRIBUTION_FRAMES_H

#include "cpython/compat.h"

/* A walk past fewer frames than this costs less to repeat than to cut short with marks. */
enum { STEPS_WORTH_MARKING = 4 };

typedef struct {
    Frame *frame;                /* NULL past the outermost */
    const PyThreadState *thread; /* NULL if there are no awaiting frames to go on to */
} Frames;

/* Copies of the frames that are awaiting a greenlet. Copies are needed because some of the real frames live
 * on the C stack, which the switch moves away. The copies borrow their references, so they are valid only
 * until that switch returns. */
typedef struct Awaiting {
    struct Awaiting *next;
    uint64_t thread_id;
    Frame frames[];
} Awaiting;

EXTERN Awaiting *awaiting_list; /* at most one for each thread */

/* Call it just before the running coroutine switches to a greenlet. Returns NULL if memory has run out. */
Awaiting *awaiting_begin(PyThreadState *thread);
void awaiting_end(Awaiting *awaiting);              /* call it when that switch has returned */
void awaiting_suspend(const PyThreadState *thread); /* call it when the greenlet switches away */
void awaiting_suspend_all(void);
Frame *awaiting_frames(const PyThreadState *thread); /* or NULL */

HOT Frames
frames_of(PyThreadState *thread)
{
    return (Frames){*current_frame_slot(thread), thread};
}

/* Advances `at` to `caller`, which is one of its callers. A NULL `caller` means that the chain has ended, and
 * the iteration then moves on to any awaiting frames. */
HOT Frames
frames_moved_to(Frames at, Frame *caller)
{
    if (UNLIKELY(!caller && awaiting_list && at.thread)) {
        return (Frames){awaiting_frames(at.thread), NULL};
    }
    return (Frames){caller, at.thread};
}

HOT Frames
frames_next(Frames at)
{
    return frames_moved_to(at, at.frame->previous);
}

#endif
