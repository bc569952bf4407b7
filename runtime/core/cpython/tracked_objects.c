#include "cpython/tracked_objects.h"
#include "cpython/interpreter.h"
#include "platform/clock.h"

/* The iterator works for at least WORK_NS between pauses. A thread that does much I/O needs the GIL many
 * times in a row, so a pause lasts for PAUSE_NS, Python's default switch interval, instead of one
 * handover. */
enum { WORK_NS = 10000000, PAUSE_NS = 5000000, FROZEN = COLLECTOR_LISTS - 1 };

static PyObject *
new_marker(void)
{
    PyObject *marker = PyList_New(0);
    if (marker) {
        PyObject_GC_UnTrack(marker);
    }
    return marker;
}

void
tracked_objects_begin(TrackedObjects *objects, bool may_pause)
{
    *objects = (TrackedObjects){.pause_at_ns = monotonic_ns() + WORK_NS};
    if (may_pause && (objects->bookmark = new_marker()) && !(objects->canary = new_marker())) {
        Py_CLEAR(objects->bookmark);
    }
    PyErr_Clear();
    collector_lists(interpreter.main, objects->heads);
    objects->next = _PyGCHead_PREV(objects->heads[0]);
}

void
tracked_objects_end(TrackedObjects *objects)
{
    Py_CLEAR(objects->bookmark);
    Py_CLEAR(objects->canary);
}

void
tracked_objects_check_clock(TrackedObjects *objects)
{
    objects->is_pause_due = objects->bookmark && gil_drop_is_requested(attached_thread()) &&
                            monotonic_ns() >= objects->pause_at_ns && !python_is_finalizing();
}

/* Links the marker into the collector's list just after `before`. That writes only to the links of its two
 * neighbours, and untracking the marker restores them. */
static void
track_after(PyObject *marker, PyGC_Head *before)
{
    PyObject_GC_Track(marker);
    PyGC_Head *head = _Py_AS_GC(marker);
    _PyGCHead_SET_NEXT(_PyGCHead_PREV(head), _PyGCHead_NEXT(head));
    _PyGCHead_SET_PREV(_PyGCHead_NEXT(head), _PyGCHead_PREV(head));
    head->_gc_next = before->_gc_next; /* includes the bit in which early 3.14 keeps the list's age */
    _PyGCHead_SET_PREV(_PyGCHead_NEXT(before), head);
    _PyGCHead_SET_PREV(head, before);
    _PyGCHead_SET_NEXT(before, head);
}

void
tracked_objects_pause_if_due(TrackedObjects *objects)
{
    if (!objects->is_pause_due || objects->is_lost) {
        return;
    }
    track_after(objects->bookmark, objects->next);
    track_after(objects->canary, objects->heads[0]);
    /* To detect a reordering, watch the first item of one list. Any collection empties the youngest list, and
     * so does gc.freeze(). Only gc.unfreeze() changes the frozen list. */
    PyGC_Head *watched = objects->heads[objects->list == FROZEN ? FROZEN : 0],
              *first = _PyGCHead_NEXT(watched);

    PyThreadState *thread = PyEval_SaveThread();
    pause_for(PAUSE_NS);
    PyEval_RestoreThread(thread);

    objects->is_lost = _PyGCHead_NEXT(watched) != first;
    PyObject_GC_UnTrack(objects->canary);
    objects->next = _PyGCHead_PREV(_Py_AS_GC(objects->bookmark));
    PyObject_GC_UnTrack(objects->bookmark);
    objects->is_pause_due = false;
    objects->pause_at_ns = monotonic_ns() + WORK_NS;
}

static bool
is_head(const PyGC_Head *at)
{
    return (uintptr_t)at - (uintptr_t)&interpreter.main->gc < sizeof interpreter.main->gc;
}

PyObject *
tracked_objects_next(TrackedObjects *objects)
{
    tracked_objects_count_step(objects);
    tracked_objects_pause_if_due(objects);
    while (!objects->is_lost && is_head(objects->next)) {
        objects->is_lost = objects->next != objects->heads[objects->list];
        if (objects->list == FROZEN) {
            return NULL;
        }
        objects->next = _PyGCHead_PREV(objects->heads[++objects->list]);
    }
    if (objects->is_lost) {
        return NULL;
    }
    PyGC_Head *found = objects->next;
    objects->next = _PyGCHead_PREV(found);
    return (PyObject *)(found + 1);
}
