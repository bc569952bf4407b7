#include "hooks/collector.h"
#include "hooks/installation.h"
#include "ledger/journal.h"
#include "ledger/series_recorder.h"
#include "ledger/statistics.h"
#include "attribution/threads.h"
#include "cpython/freelists.h"
#include "cpython/lookups.h"
#include "platform/clock.h"

Collector collector;

/* While the ledger is on, the interpreter's list of callbacks is replaced by `own_callbacks`. That list holds
 * only on_collection(), which calls the callbacks in the program's list. So the program never sees the
 * profiler in gc.callbacks, and cannot remove it by clearing that list. */
static PyObject *own_callbacks, *programs_callbacks;
static PyObject *generation_key;
static int64_t started_at, copying_at_start;
static Increments increments_at_start;
static bool young_were_examined;

static void
uncharge_object(PyObject *object)
{
    ledger_uncharge(block_of(object));
}

/* Takes back the charges for a callback's arguments. When the program has no callback, the interpreter builds
 * those only because of the profiler's. */
static void
uncharge_arguments(PyObject *phase, PyObject *info)
{
    PyObject *key, *value;
    for (Py_ssize_t at = 0; PyDict_Next(info, &at, &key, &value);) {
        uncharge_object(key);
        uncharge_object(value);
    }
    ledger_uncharge(((PyDictObject *)info)->ma_keys);
    uncharge_object(info);
    uncharge_object(phase);
}

/* Adds `change` to the `examined` counter of each object in the youngest generation, except the callback's
 * own `info`. An object leaves that generation in its first collection, so it is counted only once. */
static void
examine_young_objects(int change, PyObject *info)
{
    own_work_begin();
    PyObject *newest = PyList_New(0); /* a new object is linked in last, which locates the circular list */
    own_work_end();
    if (!newest) {
        PyErr_Clear();
        return;
    }
    PyGC_Head *end = _Py_AS_GC(newest);
    for (PyGC_Head *at = _PyGCHead_NEXT(_PyGCHead_NEXT(end)); at != end; at = _PyGCHead_NEXT(at)) {
        PyObject *object = (PyObject *)(at + 1);
        Entry *slot = block_find(block_of(object));
        if (slot && object != info) {
            ROW(entry_row(*slot))->examined += change;
        }
    }
    Py_DECREF(newest);
}

static bool
is_increment(long generation)
{
    return COLLECTOR_IS_INCREMENTAL && generation == 1;
}

/* A walk has the kernel copy each page at the next write to it, and a collection of old objects writes to
 * most pages. That time is the profiler's doing, and a collection has next to no other in the kernel. */
static int64_t
copying_ns(long generation)
{
    bool has_old_objects = generation == GENERATIONS - 1 || is_increment(generation);
    return collector.has_been_walked && has_old_objects ? thread_kernel_ns() : 0;
}

static void
collection_starts(long generation, PyObject *info)
{
    /* Young objects pile up while the collector is ahead of its schedule and its increments do nothing.
     * Walking them at each of those increments would take quadratic time. */
    increments_at_start = increments_now(interpreter.main);
    young_were_examined = !is_increment(generation) || !increments_at_start.is_ahead;
    if (young_were_examined) {
        examine_young_objects(1, info);
    }
    ledger.collecting_thread = attached_thread();
    ledger.collecting_stack = stack_id(ledger.collecting_thread);
    fast_path_close();
    copying_at_start = copying_ns(generation);
    started_at = monotonic_ns();
}

/* The pause is charged to the labels of the code whose allocations set the collection off. */
static void
note_statistics(long generation, int64_t pause, bool collected, bool ended_pass)
{
    static const char *const names[GENERATIONS] = {"pause 0", "pause 1", "pause 2"};
    if (collected) {
        statistic_observe(names[generation], pause);
    }
    if (ended_pass) {
        statistic_observe("heap", old_object_count(interpreter.main));
    }
    if (label_variable) {
        statistic_add(label_of_running_thread(attached_thread()), "paused", pause);
    }
}

static void
collection_ends(long generation, PyObject *info)
{
    int64_t pause = monotonic_ns() - started_at;
    pause -= copying_at_start ? Py_MIN(copying_ns(generation) - copying_at_start, pause) : 0;
    bool saw_start = ledger.collecting_thread;
    ledger.collecting_thread = NULL;
    freelists_close_after_collection();
    if (!saw_start || generation < 0 || generation >= GENERATIONS) {
        return;
    }
    bool collected = true, ended_pass = generation == GENERATIONS - 1;
    if (is_increment(generation)) {
        Increments now = increments_now(interpreter.main);
        collected = now.collections != increments_at_start.collections;
        ended_pass = increments_at_start.pass_is_under_way && !now.pass_is_under_way;
        ASSERT(young_were_examined || !collected);
        if (young_were_examined && !collected) { /* undo the count for objects that are still young */
            examine_young_objects(-1, info);
        }
    }
    Pauses *pauses = &collector.pauses[generation];
    pauses->count += collected;
    pauses->total_ns += pause;
    pauses->worst_ns = Py_MAX(pauses->worst_ns, pause);
    if (journal) {
        journal->pauses[generation] = (JournalPauses){pauses->count, pauses->total_ns, pauses->worst_ns};
    }
    note_statistics(generation, pause, collected, ended_pass);
    collector.passes += ended_pass;
    if (ended_pass && heap_series.step) {
        series_note(&heap_series, collector.passes);
    }
}

static void
call_programs_callbacks(PyObject *const *arguments)
{
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(programs_callbacks); i++) {
        PyObject *callback = Py_NewRef(PyList_GET_ITEM(programs_callbacks, i));
        PyObject *result = PyObject_Vectorcall(callback, arguments, 2, NULL);
        if (!result) {
            PyErr_WriteUnraisable(callback);
        }
        Py_XDECREF(result);
        Py_DECREF(callback);
    }
}

static bool
can_count(void)
{
    return ledger.on && !memory_exhausted && hooks_verify_and_commit();
}

static PyObject *
on_collection(PyObject *Py_UNUSED(self), PyObject *const *arguments, Py_ssize_t count)
{
    if (count != 2 || !PyUnicode_Check(arguments[0]) || !PyDict_Check(arguments[1])) {
        Py_RETURN_NONE;
    }
    bool starting = !PyUnicode_CompareWithASCIIString(arguments[0], "start");
    PyObject *number = lookup_item(arguments[1], generation_key);
    long generation = number && PyLong_Check(number) ? (long)PyLong_AsUnsignedLongMask(number) : -1;
    if (can_count()) {
        if (!PyList_GET_SIZE(programs_callbacks)) {
            uncharge_arguments(arguments[0], arguments[1]);
        }
        if (!starting) {
            collection_ends(generation, arguments[1]);
        }
    }
    call_programs_callbacks(arguments);
    if (starting && can_count()) {
        collection_starts(generation, arguments[1]);
    }
    if (!starting) {
        ledger.interrupted_display = NULL;
    }
    Py_RETURN_NONE;
}

int
collector_prepare(void)
{
    static PyMethodDef definition = {"on_collection", _PyCFunction_CAST(on_collection), METH_FASTCALL, NULL};
    if (own_callbacks) {
        return 0;
    }
    /* Import gc now. The module takes its `callbacks` attribute from the interpreter on first import, and a
     * later import would expose the profiler's list. */
    PyObject *gc = PyImport_ImportModule("gc");
    generation_key = gc ? PyUnicode_InternFromString("generation") : NULL;
    own_callbacks = generation_key ? Py_BuildValue("[N]", PyCFunction_New(&definition, NULL)) : NULL;
    Py_XDECREF(gc);
    return own_callbacks ? 0 : -1;
}

void
collector_watch(void)
{
    collector = (Collector){0};
    programs_callbacks = interpreter.main->gc.callbacks;
    interpreter.main->gc.callbacks = own_callbacks;
}

void
collector_unwatch(void)
{
    interpreter.main->gc.callbacks = programs_callbacks;
    ledger.collecting_thread = NULL;
}
