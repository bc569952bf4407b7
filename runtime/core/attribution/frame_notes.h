/* Remembers, for frames that are out of scope, which of their callers is charged. callers.h uses it. */
#ifndef APROF_ATTRIBUTION_FRAME_NOTES_H
#define APROF_ATTRIBUTION_FRAME_NOTES_H

#include "attribution/sites.h"

typedef struct {
    Site *site; /* of the nearest caller in scope; NULL if none is, or if that one `forwards_requests` */
    Text via;
    bool forwards_requests;
} Caller;

typedef struct {
    const Frame *frame;
    Caller caller;
} FrameNote;

/* A direct-mapped cache. A collision only makes a walk longer. */
enum { FRAME_NOTES = 1 << 10 };
EXTERN FrameNote frame_notes[FRAME_NOTES];

HOT FrameNote *
slot_for_note(const Frame *frame)
{
    return &frame_notes[(uintptr_t)frame / 64 % FRAME_NOTES];
}

HOT const FrameNote *
note_of(const Frame *frame)
{
    return frame_has_mark(frame, NOTED_MARK) && slot_for_note(frame)->frame == frame ? slot_for_note(frame)
                                                                                     : NULL;
}

/* Notes `caller` for `frame`, for `last`, and for the frames between them. */
HOT void
note_frames(Frame *frame, const Frame *last, Caller caller)
{
    for (; frame != last->previous; frame = frame->previous) {
        if (frame_add_mark(frame, NOTED_MARK)) {
            *slot_for_note(frame) = (FrameNote){frame, caller};
        }
    }
}

#endif
