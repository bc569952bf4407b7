#include "loaded_code.h"
#include "attribution/collection_delay.h"
#include "attribution/scope.h"
#include "cpython/interpreter.h"
#include "cpython/lookups.h"
#include "cpython/texts.h"
#include "cpython/tracked_objects.h"
#include "base/map.h"
#include "base/vector.h"

typedef PyObject *(*Search)(TrackedObjects *objects, PyObject *argument);

/* A search starts again if a collection made it lose its position. A program that keeps calling gc.collect()
 * could cause that for ever, so the last attempt does not release the GIL. */
static PyObject *
search_until_whole(Search search, PyObject *argument)
{
    enum { ATTEMPTS = 4 };
    for (int attempt = 1;; attempt++) {
        TrackedObjects objects;
        collection_delay_add(FOR_ALL_THREADS, 1);
        tracked_objects_begin(&objects, attempt < ATTEMPTS);
        PyObject *result = search(&objects, argument);
        tracked_objects_end(&objects);
        collection_delay_add(FOR_ALL_THREADS, -1);
        if (!result || !objects.is_lost) {
            return result;
        }
        Py_DECREF(result);
    }
}

/* ---- Functions in scope ---- */

static bool
is_in_scope(PyFunctionObject *function)
{
    PyObject *file = lookup_item(function->func_globals, module_file_key);
    if (!file || !PyUnicode_Check(file) || !PyUnicode_GET_LENGTH(file)) {
        file = ((PyCodeObject *)function->func_code)->co_filename;
    }
    char *module = utf8_copy(lookup_item(function->func_globals, module_name_key)), *path = utf8_copy(file);
    bool is_inside = module && path && scope_verdict(module, path) == INSIDE;
    own_free(module);
    own_free(path);
    return is_inside;
}

static PyObject *
find_functions_in_scope(TrackedObjects *objects, PyObject *Py_UNUSED(argument))
{
    enum { IS_INSIDE = 1, IS_OUTSIDE };
    Map verdicts = {0}; /* by globals */
    PyObject *functions = PyList_New(0);
    for (PyObject *object; functions && (object = tracked_objects_next(objects));) {
        if (PyFunction_Check(object)) {
            uint64_t key = (uint64_t)PyFunction_GET_GLOBALS(object), verdict = map_get(&verdicts, key);
            if (!verdict) {
                verdict = is_in_scope((PyFunctionObject *)object) ? IS_INSIDE : IS_OUTSIDE;
                map_put(&verdicts, key, verdict);
            }
            if (verdict == IS_INSIDE && PyList_Append(functions, object) < 0) {
                Py_CLEAR(functions);
            }
        }
    }
    map_clear(&verdicts);
    return functions;
}

PyObject *
functions_in_scope(void)
{
    return search_until_whole(find_functions_in_scope, NULL);
}

/* ---- Who refers to code ---- */

enum {
    MAX_DEPTH = 32,  /* limits the recursion into nested containers, to protect the C stack */
    MANY_ITEMS = 64, /* a smaller container is cheap, so it is neither remembered nor interrupted */
    /* A tuple of this length takes long enough to search that it may need a pause. */
    LONG_TUPLE = 4096,
};

typedef struct {
    Py_ssize_t references; /* the reference count when the code was first seen */
    Py_ssize_t explained;  /* how many of those come from functions, frames and parents */
    bool has_frame, is_held;
} Count;

typedef struct {
    PyObject *container;
    size_t done; /* how many of its references have been looked at */
} Unfinished;

typedef struct {
    TrackedObjects *objects;
    Map counts;                    /* from a code object to its Count; owns a reference to the code */
    Map parents;                   /* from a tuple of constants to the number of code objects that have it */
    Map searched;                  /* the large containers that have been reached through a reference */
    VECTOR(Unfinished) unfinished; /* containers that a pause interrupted; owns references */
    VECTOR(PyObject *) functions;
    int depth;
    bool failed;
} Uses;

static Count *
count_of(Uses *uses, PyCodeObject *code)
{
    Count *count = (Count *)map_get(&uses->counts, (uint64_t)code);
    if (count || !(count = map_put_new(&uses->counts, (uint64_t)code, sizeof *count))) {
        uses->failed |= !count;
        return count;
    }
    count->references = Py_REFCNT(code);
    Py_INCREF(code);
    PyObject *constants = code->co_consts;
    uint64_t earlier = map_get(&uses->parents, (uint64_t)constants);
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(constants); i++) {
        PyObject *item = PyTuple_GET_ITEM(constants, i);
        Count *child = PyCode_Check(item) ? count_of(uses, (PyCodeObject *)item) : NULL;
        if (child) {
            child->explained += !earlier;
            uses->failed |= !map_put(&uses->parents, (uint64_t)constants, earlier + 1);
        }
    }
    return count;
}

static bool
is_or_contains_counted(const Uses *uses, PyCodeObject *code)
{
    bool is_found = map_get(&uses->counts, (uint64_t)code);
    for (Py_ssize_t i = 0; !is_found && i < PyTuple_GET_SIZE(code->co_consts); i++) {
        PyObject *item = PyTuple_GET_ITEM(code->co_consts, i);
        is_found = PyCode_Check(item) && is_or_contains_counted(uses, (PyCodeObject *)item);
    }
    return is_found;
}

/* Returns the code's Count, or NULL if the code is unrelated to the functions being examined. */
static Count *
count_if_related(Uses *uses, PyCodeObject *code)
{
    return code && is_or_contains_counted(uses, code) ? count_of(uses, code) : NULL;
}

static void
hold_code_at(Uses *uses, uint64_t address)
{
    Count *count = (Count *)map_get(&uses->counts, address);
    if (count) {
        count->is_held = true;
    }
}

static void search_container(Uses *uses, PyObject *container, size_t done, const void *own_code);

/* Whether a container is searched when a reference leads to it, instead of when the collector's lists do.
 * That applies to untracked tuples and dicts, which are not in those lists. It also applies to long tuples:
 * pausing inside one takes a reference to it, and the lists include tuples that are still being built, which
 * a second reference would break. */
static bool
is_searched_through_references(PyObject *object)
{
    bool is_tuple = PyTuple_CheckExact(object);
    return (is_tuple || PyDict_CheckExact(object)) &&
           (!PyObject_GC_IsTracked(object) || (is_tuple && PyTuple_GET_SIZE(object) >= LONG_TUPLE));
}

/* Finds the holders that reference counts do not show: an id() stored as an integer, a reference to immortal
 * code, and a parent that no function or frame leads to, such as the result of compile(). */
static void
search_referent(Uses *uses, PyObject *object)
{
    if (PyLong_CheckExact(object)) {
        hold_code_at(uses, PyLong_AsUnsignedLongLongMask(object));
    }
    else if (PyCode_Check(object)) {
        if (count_if_related(uses, (PyCodeObject *)object) && object_is_immortal(object)) {
            hold_code_at(uses, (uint64_t)object);
        }
    }
    else if (is_searched_through_references(object) && uses->depth < MAX_DEPTH &&
             !map_get(&uses->searched, (uint64_t)object)) {
        uint64_t steps_before = uses->objects->steps;
        uses->depth++;
        search_container(uses, object, 0, NULL);
        uses->depth--;
        if (Py_REFCNT(object) > 1 && uses->objects->steps - steps_before >= MANY_ITEMS) {
            map_put(&uses->searched, (uint64_t)object, 1);
        }
    }
}

typedef struct {
    Uses *uses;
    const void *own_code;
    size_t seen, done, may_stop_at;
} Traversal;

static int
visit_referent(PyObject *object, void *argument)
{
    Traversal *traversal = argument;
    if (++traversal->seen <= traversal->done || object == traversal->own_code) {
        return 0;
    }
    search_referent(traversal->uses, object);
    tracked_objects_count_step(traversal->uses->objects);
    return traversal->uses->objects->is_pause_due && traversal->seen >= traversal->may_stop_at;
}

/* Searches a container, skipping its first `done` references. tp_traverse can only start at the beginning, so
 * each resumption repeats that skip. To keep the total time linear, a round may not stop until it has
 * advanced by an eighth of `done`. */
static void
search_container(Uses *uses, PyObject *container, size_t done, const void *own_code)
{
    bool may_be_unbuilt = PyTuple_Check(container) && !uses->depth && !done;
    Traversal traversal = {uses, own_code, 0, done, may_be_unbuilt ? SIZE_MAX : done + done / 8 + MANY_ITEMS};
    if (Py_TYPE(container)->tp_traverse(container, visit_referent, &traversal)) {
        uses->failed |=
            VECTOR_PUSH(uses->unfinished, ((Unfinished){Py_NewRef(container), traversal.seen})) == NO_INDEX;
    }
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
search_tracked(Uses *uses, PyObject *object)
{
    int references;
    PyCodeObject *code = own_code(object, &references);
    Count *count = count_if_related(uses, code);
    if (count) {
        count->explained += references;
        count->has_frame |= !PyFunction_Check(object);
    }
    if (count && PyFunction_Check(object)) {
        uses->failed |= VECTOR_PUSH(uses->functions, Py_NewRef(object)) == NO_INDEX;
    }
    bool is_constants = PyTuple_CheckExact(object) && map_get(&uses->parents, (uint64_t)object);
    if (!is_constants && !is_searched_through_references(object)) {
        search_container(uses, object, 0, code);
    }
}

static void
search_running_frames(Uses *uses)
{
    PyThreadState *thread = PyInterpreterState_ThreadHead(interpreter.main);
    for (; thread; thread = PyThreadState_Next(thread)) {
        for (Frame *frame = *current_frame_slot(thread); frame; frame = frame->previous) {
            PyCodeObject *code = frame_code(frame);
            if (!code || code_is_shim(code) || frame_is_dying(frame)) {
                continue;
            }
            Count *count = count_if_related(uses, code);
            if (count) {
                count->explained += frame->owner == FRAME_OWNED_BY_THREAD;
                count->has_frame = true;
            }
            for (int i = 0; i < code->co_nlocalsplus; i++) {
                if (frame_local(frame, i)) {
                    search_referent(uses, frame_local(frame, i));
                }
            }
        }
    }
}

/* Anything that holds a tuple of constants also holds the code objects in it. */
static void
hold_code_in_held_constants(Uses *uses)
{
    MAP_EACH(item, &uses->parents) {
        PyObject *constants = (PyObject *)item->key;
        bool is_held = !object_is_immortal(constants) && Py_REFCNT(constants) > (Py_ssize_t)item->value;
        for (Py_ssize_t i = 0; is_held && i < PyTuple_GET_SIZE(constants); i++) {
            hold_code_at(uses, (uint64_t)PyTuple_GET_ITEM(constants, i));
        }
    }
}

static bool
is_held(PyCodeObject *code, const Count *count)
{
    return count->is_held || code->co_weakreflist || code_has_local_events(code) ||
           (!object_is_immortal((PyObject *)code) && count->references > count->explained);
}

/* Takes over the search's references, and frees its tables. */
static PyObject *
export_uses(Uses *uses)
{
    PyObject *lists = uses->failed ? PyErr_NoMemory() : Py_BuildValue("([][][])");
    MAP_EACH(item, &uses->counts) {
        PyObject *code = (PyObject *)item->key;
        const Count *count = (Count *)item->value;
        if (lists &&
            ((is_held((PyCodeObject *)code, count) && PyList_Append(PyTuple_GET_ITEM(lists, 0), code)) ||
             (count->has_frame && PyList_Append(PyTuple_GET_ITEM(lists, 1), code)))) {
            Py_CLEAR(lists);
        }
        Py_DECREF(code);
    }
    for (uint32_t i = 0; i < uses->functions.count; i++) {
        if (lists && PyList_Append(PyTuple_GET_ITEM(lists, 2), uses->functions.items[i])) {
            Py_CLEAR(lists);
        }
        Py_DECREF(uses->functions.items[i]);
    }
    for (uint32_t i = 0; i < uses->unfinished.count; i++) {
        Py_DECREF(uses->unfinished.items[i].container);
    }
    map_clear(&uses->counts);
    map_clear(&uses->parents);
    map_clear(&uses->searched);
    VECTOR_CLEAR(uses->functions);
    VECTOR_CLEAR(uses->unfinished);
    return lists;
}

/* Reference counts and running frames are read before the first pause, and the iterator yields only objects
 * from before then. So the search never explains a reference that the counts did not include. */
static PyObject *
find_uses(TrackedObjects *objects, PyObject *functions)
{
    Uses uses = {.objects = objects};
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(functions); i++) {
        if (PyFunction_Check(PyList_GET_ITEM(functions, i))) {
            count_of(&uses, (PyCodeObject *)PyFunction_GET_CODE(PyList_GET_ITEM(functions, i)));
        }
    }
    search_running_frames(&uses);
    uint32_t resumed = 0;
    for (PyObject *object; (object = tracked_objects_next(objects));) {
        search_tracked(&uses, object);
        while (resumed < uses.unfinished.count && !objects->is_lost) {
            tracked_objects_pause_if_due(objects);
            Unfinished rest = uses.unfinished.items[resumed++];
            search_container(&uses, rest.container, rest.done, NULL);
        }
    }
    hold_code_in_held_constants(&uses);
    return export_uses(&uses);
}

PyObject *
uses_of_code(PyObject *functions)
{
    return search_until_whole(find_uses, functions);
}
