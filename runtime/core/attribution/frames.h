/* Steps through a thread's frames, innermost first.
 *
 * A coroutine can run a greenlet on its own behalf, as async SQLAlchemy does. That greenlet's frames end
 * without leading to the coroutine, so the steps go on through the frames that were awaiting it. */
#ifndef APROF_ATTRIBUTION_FRAMES_H
#define APROF_ATTRIBUTION_FRAMES_H

#include "cpython/compat.h"

typedef struct {
    Frame *frame;                /* NULL past the outermost */
    const PyThreadState *thread; /* NULL if there are no awaiting frames to go on to */
} Frames;

/* Copies of the frames that wait for a greenlet. Some of the real ones are on the C stack, which the switch
 * has moved away. The copies borrow their references, so they last only until that switch returns. */
typedef struct Awaiting {
    struct Awaiting *next;
    uint64_t thread_id;
    Frame frames[];
} Awaiting;

EXTERN Awaiting *awaiting_list; /* at most one for each thread */

/* For just before the running coroutine switches to a greenlet. Returns NULL if memory has run out. */
Awaiting *awaiting_begin(PyThreadState *thread);
void awaiting_end(Awaiting *awaiting);              /* when that switch has returned */
void awaiting_suspend(const PyThreadState *thread); /* the greenlet is switching away */
void awaiting_suspend_all(void);
Frame *awaiting_frames(const PyThreadState *thread); /* or NULL */

HOT Frames
frames_of(PyThreadState *thread)
{
    return (Frames){*current_frame_slot(thread), thread};
}

/* `caller` is a caller of the frame that `at` is at, or NULL if that frame's own chain has no more. */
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
