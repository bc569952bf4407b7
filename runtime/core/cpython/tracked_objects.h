/* Iterates over the objects that the collector tracks, without disturbing the program.
 *
 * gc.get_objects() would increment every object's reference count, which makes a forked worker copy every
 * page that it shares with its parent, and it would hold the GIL throughout. This iterator only reads the
 * collector's lists, and pauses when another thread is waiting for the GIL. It yields only objects that
 * existed when it began: the newest first, and last those that gc.freeze() has set aside. */
#ifndef APROF_CPYTHON_TRACKED_OBJECTS_H
#define APROF_CPYTHON_TRACKED_OBJECTS_H

#include "cpython/compat_heap.h"

typedef struct {
    PyGC_Head *heads[COLLECTOR_LISTS], *next;
    int list;
    /* Two empty list objects that are linked into the collector's lists during a pause. The bookmark keeps
     * the iterator's position, and the canary reveals whether a collection ran meanwhile. Both are NULL if
     * the iterator may not pause. */
    PyObject *bookmark, *canary;
    int64_t pause_at_ns;
    uint64_t steps;
    bool is_pause_due;
    bool is_lost; /* another thread reordered the lists during a pause, so the iteration ended early */
} TrackedObjects;

/* The caller must hold off automatic collections, and may free no object until tracked_objects_end(). */
void tracked_objects_begin(TrackedObjects *objects, bool may_pause);
void tracked_objects_end(TrackedObjects *objects);

/* Returns the next object, or NULL at the end. The reference is borrowed, and is valid only until the next
 * call, which may release the GIL. */
PyObject *tracked_objects_next(TrackedObjects *objects);

/* For a caller that spends long on one object. Such a caller counts each step of its work, and calls
 * tracked_objects_pause_if_due() at points where it holds no borrowed reference. */
void tracked_objects_check_clock(TrackedObjects *objects);
void tracked_objects_pause_if_due(TrackedObjects *objects);

HOT void
tracked_objects_count_step(TrackedObjects *objects)
{
    /* A step is far cheaper than reading the clock, so the clock is read only now and then. */
    if (UNLIKELY(++objects->steps % 1024 == 0)) {
        tracked_objects_check_clock(objects);
    }
}

#endif
