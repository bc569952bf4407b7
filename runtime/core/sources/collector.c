#include "sources/collector.h"
#include "sources/hooks.h"
#include "ledger/journal.h"
#include "ledger/series.h"
#include "cpython/freelists.h"
#include "base/clock.h"

Collector collector;

/* While the ledger is on, the interpreter's list of callbacks is `own_callbacks`. It holds only
 * on_collection(), which calls those in the program's list. So gc.callbacks shows nothing of the profiler,
 * and clearing it does no harm. */
static PyObject *own_callbacks, *programs_callbacks;
static PyObject *generation_key;
static int64_t started_at;

bool
collector_is_where_expected(void)
{
    int was_enabled = PyGC_Enable();
    bool follows = interpreter.main->gc.enabled == 1;
    PyGC_Disable();
    follows = follows && interpreter.main->gc.enabled == 0;
    if (was_enabled) {
        PyGC_Enable();
    }
    return follows;
}

static void
uncharge_object(PyObject *object)
{
    ledger_uncharge(block_of(object));
}

/* The interpreter built these arguments only because the profiler has a callback. */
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

/* Counts the objects that the coming collection meets for the first time. Each object is in the youngest
 * generation for exactly one collection, so it is counted once. */
static void
examine_young_objects(void)
{
    own_work_begin();
    PyObject *newest = PyList_New(0); /* joins the end of the circular list of young objects */
    own_work_end();
    if (!newest) {
        PyErr_Clear();
        return;
    }
    PyGC_Head *end = _Py_AS_GC(newest);
    for (PyGC_Head *at = _PyGCHead_NEXT(_PyGCHead_NEXT(end)); at != end; at = _PyGCHead_NEXT(at)) {
        PyObject *object = (PyObject *)(at + 1);
        Entry *slot = block_find(block_of(object));
        if (slot) {
            ROW(entry_row(*slot))->examined++;
        }
    }
    Py_DECREF(newest);
}

static void
collection_starts(void)
{
    examine_young_objects();
    ledger.collecting_thread = attached_thread();
    fast_path_close();
    started_at = monotonic_ns();
}

static void
collection_ends(long generation)
{
    int64_t pause = monotonic_ns() - started_at;
    bool saw_start = ledger.collecting_thread;
    ledger.collecting_thread = NULL;
    freelists_close_after_collection();
    if (!saw_start || generation < 0 || generation >= GENERATIONS) {
        return;
    }
    Pauses *pauses = &collector.pauses[generation];
    pauses->count++;
    pauses->total_ns += pause;
    pauses->worst_ns = Py_MAX(pauses->worst_ns, pause);
    if (journal) {
        journal->pauses[generation] = (JournalPauses){pauses->count, pauses->total_ns, pauses->worst_ns};
    }
    if (generation == GENERATIONS - 1 && heap_series.step) {
        series_note(&heap_series, pauses->count);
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
    return ledger.on && !memory_exhausted && hooks_are_reached();
}

static PyObject *
on_collection(PyObject *Py_UNUSED(self), PyObject *const *arguments, Py_ssize_t count)
{
    if (count != 2 || !PyUnicode_Check(arguments[0]) || !PyDict_Check(arguments[1])) {
        Py_RETURN_NONE;
    }
    bool starting = !PyUnicode_CompareWithASCIIString(arguments[0], "start");
    if (can_count()) {
        if (!PyList_GET_SIZE(programs_callbacks)) {
            uncharge_arguments(arguments[0], arguments[1]);
        }
        if (!starting) {
            PyObject *generation = PyDict_GetItem(arguments[1], generation_key);
            collection_ends(generation ? PyLong_AsLong(generation) : -1);
        }
    }
    call_programs_callbacks(arguments);
    if (starting && can_count()) {
        collection_starts();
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
    /* The gc module takes its `callbacks` from the interpreter when it is first imported. */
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
