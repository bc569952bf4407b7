#include "code_census.h"
#include "cpython/interpreter.h"
#include "base/map.h"

/* How far to look inside tuples and dicts that the collector does not track. */
enum { MAX_UNTRACKED_DEPTH = 32 };

typedef struct {
    Py_ssize_t explained; /* references from functions, frames and parents */
    bool has_frame, is_held;
} Count;

typedef struct {
    Map counts;   /* from a code object to its Count */
    Map parents;  /* from a tuple of constants to the number of code objects that have it */
    Map searched; /* the shared untracked containers that have been looked into */
    int depth;
    bool failed;
} Census;

static Count *count_of(Census *census, PyCodeObject *code);

static void
explain(Census *census, PyCodeObject *code, int references, bool by_frame)
{
    Count *count = code ? count_of(census, code) : NULL;
    if (count) {
        count->explained += references;
        count->has_frame |= by_frame;
    }
}

static void
explain_children(Census *census, PyObject *constants)
{
    uint64_t earlier = map_get(&census->parents, (uint64_t)constants);
    bool has_children = false;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(constants); i++) {
        if (PyCode_Check(PyTuple_GET_ITEM(constants, i))) {
            has_children = true;
            explain(census, (PyCodeObject *)PyTuple_GET_ITEM(constants, i), !earlier, false);
        }
    }
    if (has_children) {
        census->failed |= !map_put(&census->parents, (uint64_t)constants, earlier + 1);
    }
}

static Count *
count_of(Census *census, PyCodeObject *code)
{
    Count *count = (Count *)map_get(&census->counts, (uint64_t)code);
    if (!count && (count = map_put_new(&census->counts, (uint64_t)code, sizeof *count))) {
        explain_children(census, code->co_consts);
    }
    census->failed |= !count;
    return count;
}

/* The code that a function, a generator or a frame object refers to by its nature, or NULL. */
static PyCodeObject *
own_code(PyObject *object, int *references)
{
    *references = 1;
    if (PyFunction_Check(object)) {
        return (PyCodeObject *)PyFunction_GET_CODE(object);
    }
    if (is_any_generator(object)) {
        return generator_code((PyGenObject *)object, references);
    }
    Frame *frame = PyFrame_Check(object) ? ((PyFrameObject *)object)->f_frame : NULL;
    return frame && frame->owner == FRAME_OWNED_BY_FRAME_OBJECT ? frame_code(frame) : NULL;
}

static void
explain_running_frame(Census *census, Frame *frame)
{
    explain(census, frame_code(frame), frame->owner == FRAME_OWNED_BY_THREAD, true);
}

static void
hold_code_at(Census *census, uint64_t address)
{
    Count *count = (Count *)map_get(&census->counts, address);
    if (count) {
        count->is_held = true;
    }
}

static bool
is_first_search(Census *census, PyObject *container)
{
    if (Py_REFCNT(container) == 1) {
        return true;
    }
    return !map_get(&census->searched, (uint64_t)container) &&
           map_put(&census->searched, (uint64_t)container, 1);
}

/* Finds what reference counts do not show: ids, the holders of immortal code, and parents that no function
 * or frame leads to, such as the result of compile(). */
static int
search(PyObject *object, void *argument)
{
    Census *census = argument;
    if (PyLong_CheckExact(object)) {
        hold_code_at(census, PyLong_AsUnsignedLongLongMask(object));
    }
    else if (PyCode_Check(object)) {
        count_of(census, (PyCodeObject *)object);
        if (object_is_immortal(object)) {
            hold_code_at(census, (uint64_t)object);
        }
    }
    else if ((PyTuple_CheckExact(object) || PyDict_CheckExact(object)) && !PyObject_GC_IsTracked(object) &&
             census->depth < MAX_UNTRACKED_DEPTH && is_first_search(census, object)) {
        census->depth++;
        Py_TYPE(object)->tp_traverse(object, search, census);
        census->depth--;
    }
    return 0;
}

typedef struct {
    Census *census;
    PyObject *own_code;
} Holder;

static int
search_unless_own_code(PyObject *object, void *argument)
{
    Holder *holder = argument;
    return object == holder->own_code ? 0 : search(object, holder->census);
}

static void
search_running_frame(Census *census, Frame *frame)
{
    for (int i = 0; i < frame_code(frame)->co_nlocalsplus; i++) {
        if (frame_local(frame, i)) {
            search(frame_local(frame, i), census);
        }
    }
}

static void
for_each_running_frame(Census *census, void (*action)(Census *, Frame *))
{
    PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter.main);
    for (; thread; thread = PyThreadState_Next(thread)) {
        for (Frame *frame = *current_frame_slot(thread); frame; frame = frame->previous) {
            if (frame_code(frame) && !code_is_shim(frame_code(frame))) {
                action(census, frame);
            }
        }
    }
}

static void
take(Census *census, PyObject *objects)
{
    int references;
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(objects); i++) {
        PyObject *object = PyList_GET_ITEM(objects, i);
        PyCodeObject *code = own_code(object, &references);
        explain(census, code, references, !PyFunction_Check(object));
    }
    for_each_running_frame(census, explain_running_frame);
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(objects); i++) {
        PyObject *object = PyList_GET_ITEM(objects, i);
        Holder holder = {census, (PyObject *)own_code(object, &references)};
        if (!PyTuple_CheckExact(object) || !map_get(&census->parents, (uint64_t)object)) {
            Py_TYPE(object)->tp_traverse(object, search_unless_own_code, &holder);
        }
    }
    for_each_running_frame(census, search_running_frame);
    /* Whoever holds a tuple of constants holds the code in it. `objects` has one reference to a tracked one.
     */
    MAP_EACH(item, &census->parents) {
        PyObject *constants = (PyObject *)item->key;
        bool is_held = !object_is_immortal(constants) &&
                       Py_REFCNT(constants) > (Py_ssize_t)item->value + PyObject_GC_IsTracked(constants);
        for (Py_ssize_t i = 0; is_held && i < PyTuple_GET_SIZE(constants); i++) {
            hold_code_at(census, (uint64_t)PyTuple_GET_ITEM(constants, i));
        }
    }
}

static bool
is_held(PyCodeObject *code, const Count *count)
{
    return count->is_held || code->co_weakreflist || code_has_local_events(code) ||
           (!object_is_immortal((PyObject *)code) && Py_REFCNT(code) > count->explained);
}

PyObject *
code_census(PyObject *objects)
{
    /* Running short here loses no count, so it must not mark a profile as incomplete. */
    bool was_exhausted = memory_exhausted;
    Census census = {0};
    take(&census, objects);
    memory_exhausted = was_exhausted;

    PyObject *held = census.failed ? PyErr_NoMemory() : PyList_New(0), *framed = held ? PyList_New(0) : NULL;
    MAP_EACH(item, &census.counts) {
        PyObject *code = (PyObject *)item->key;
        const Count *count = (Count *)item->value;
        if (framed && ((is_held((PyCodeObject *)code, count) && PyList_Append(held, code) < 0) ||
                       (count->has_frame && PyList_Append(framed, code) < 0))) {
            Py_CLEAR(framed);
        }
    }
    map_free_values(&census.counts);
    map_clear(&census.parents);
    map_clear(&census.searched);
    PyObject *result = framed ? PyTuple_Pack(2, held, framed) : NULL;
    Py_XDECREF(held);
    Py_XDECREF(framed);
    return result;
}
