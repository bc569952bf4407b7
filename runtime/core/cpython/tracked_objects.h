/* Goes through the objects that the collector tracks, in a way that the program does not feel.
 *
 * gc.get_objects() would raise the reference count of each, which makes a forked worker copy every page that
 * it shares, and would keep the GIL throughout. This only reads the collector's lists, and pauses when
 * another thread has waited for the GIL. It meets only objects from before it began: the newest first, and
 * those that gc.freeze() has set aside last. */
#ifndef APROF_CPYTHON_TRACKED_OBJECTS_H
#define APROF_CPYTHON_TRACKED_OBJECTS_H

#include "cpython/compat_heap.h"

typedef struct {
    PyGC_Head *heads[COLLECTOR_LISTS], *next;
    int list;
    /* Two empty lists. During a pause the first keeps the place, and the second shows whether there has been
     * a collection. NULL if it may not pause. */
    PyObject *bookmark, *canary;
    int64_t pause_at_ns;
    uint64_t steps;
    bool is_pause_due;
    bool is_lost; /* another thread reordered the lists during a pause, so it ended early */
} TrackedObjects;

/* The caller must hold off automatic collections, and may free no object until tracked_objects_end(). */
void tracked_objects_begin(TrackedObjects *objects, bool may_pause);
void tracked_objects_end(TrackedObjects *objects);

/* Borrowed until the next call, which may pause. NULL at the end. */
PyObject *tracked_objects_next(TrackedObjects *objects);

/* For a caller that has much to do with one object. It counts each step, and pauses at a point where it
 * holds no borrowed reference. */
void tracked_objects_check_clock(TrackedObjects *objects);
void tracked_objects_pause_if_due(TrackedObjects *objects);

HOT void
tracked_objects_count_step(TrackedObjects *objects)
{
    if (UNLIKELY(++objects->steps % 1024 == 0)) {
        tracked_objects_check_clock(objects);
    }
}

#endif
