#include "attribution/frames.h"
#include "base/out_of_memory.h"

Awaiting *awaiting_list;

/* Returns the link that points to the thread's item, or the NULL link at the end of the list. */
static Awaiting **
link_of(uint64_t thread_id)
{
    Awaiting **link = &awaiting_list;
    while (*link && (*link)->thread_id != thread_id) {
        link = &(*link)->next;
    }
    return link;
}

Frame *
awaiting_frames(const PyThreadState *thread)
{
    Awaiting *awaiting = *link_of(thread->id);
    return awaiting ? awaiting->frames : NULL;
}

void
awaiting_suspend(const PyThreadState *thread)
{
    Awaiting **link = link_of(thread->id);
    if (*link) {
        *link = (*link)->next;
    }
}

void
awaiting_suspend_all(void)
{
    awaiting_list = NULL;
}

Awaiting *
awaiting_begin(PyThreadState *thread)
{
    size_t count = 0;
    for (Frames at = frames_of(thread); at.frame; at = frames_next(at)) {
        count += frame_code(at.frame) != NULL;
    }
    ASSERT(count);
    Awaiting *awaiting = pool_alloc(NULL, sizeof *awaiting + count * sizeof(Frame));
    Frame *copy = awaiting ? awaiting->frames : NULL;
    for (Frames at = frames_of(thread); copy && at.frame; at = frames_next(at)) {
        if (frame_code(at.frame)) {
            memcpy(copy, at.frame, offsetof(Frame, localsplus));
            copy = copy->previous = --count ? copy + 1 : NULL;
        }
    }
    awaiting_suspend(thread);
    if (awaiting) {
        awaiting->thread_id = thread->id;
        awaiting->next = awaiting_list;
        awaiting_list = awaiting;
    }
    return awaiting;
}

void
awaiting_end(Awaiting *awaiting)
{
    Awaiting **link = link_of(awaiting->thread_id);
    if (*link) { /* whichever item the thread has, its greenlet is no longer the one running */
        *link = (*link)->next;
    }
    own_free(awaiting);
}
