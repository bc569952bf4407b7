#include "heap/discovery.h"
#include "heap/pools.h"
#include "heap/roots.h"
#include "heap/strings.h"
#include "attribution/scope.h"
#include "ledger/types.h"
#include "cpython/interpreter.h"
#include "cpython/lookups.h"

static AddressSet *found;
static ObjectsWithWords *with_words;
static STACK(PyObject *) unexplored, postponed;
static bool is_in_programs_data;

/* These lead from any data to all the code, and so to the libraries' own objects. */
static bool
is_code_or_its_home(PyObject *object)
{
    return PyType_Check(object) || PyModule_Check(object) || PyFunction_Check(object) ||
           PyCFunction_Check(object);
}

static void
note(PyObject *object, PyObject *Py_UNUSED(key))
{
    if (set_add(found, object) && !is_leaf(object)) {
        typeof(&unexplored) stack =
            is_in_programs_data && is_code_or_its_home(object) ? &postponed : &unexplored;
        PUSH(*stack, object);
    }
}

static void
explore(void)
{
    while (unexplored.count) {
        PyObject *object = POP(unexplored);
        each_reference(object, note);
        if (has_words(object)) {
            PUSH(with_words->all, object);
        }
    }
}

static void
note_if_programs(PyObject *module, PyObject *key)
{
    PyObject *globals = ((PyModuleObject *)module)->md_dict;
    append_str(key);
    StringId name = end_string();
    append_str(str_in(globals, "__file__"));
    StringId file = end_string();
    if (str_starts_with(key, "__main__") || scope_verdict(string_text(name), string_text(file)) == INSIDE) {
        note(globals, NULL);
    }
}

static void
note_locals(Frame *frame)
{
    for (int i = 0; frame->owner == FRAME_OWNED_BY_THREAD && i < frame_code(frame)->co_nlocalsplus; i++) {
        frame_slot(frame, i) ? note(frame_slot(frame, i), NULL) : (void)0;
    }
}

/* A type that the collector does not know can hold another such, as Pillow's PixelAccess does its image. Only
 * a pointer to a block that is in use, and has the header of an object of a known type, is followed. */
static void
note_if_object(PyObject *word)
{
    size_t size = (uintptr_t)word % 16 || set_has(found, word) ? 0 : size_in_pool((uintptr_t)word, true);
    PyTypeObject *type = size >= sizeof *word ? Py_TYPE(word) : NULL;
    if (set_has(found, type) && PyType_Check(type) && !PyType_IS_GC(type) && !type->tp_itemsize &&
        size - type->tp_basicsize < PYMALLOC_STEP && Py_REFCNT(word) > 0 && *(uint64_t *)word < INT32_MAX) {
        note(word, NULL);
    }
}

static void
explore_from(PyObject *object)
{
    if (Py_REFCNT(object)) { /* at 0 the object is being freed, and what it points to may be gone */
        note(object, NULL);
        explore();
    }
}

/* For a block that was found only through the ledger. An object that belongs in the collector's lists but is
 * not there may be half built or half freed. Tuples and dicts are the exception, since Python untracks those
 * on purpose. */
static bool
is_safe_to_read(PyObject *object, Kind kind)
{
    if (kind == RESULT || kind == IMPLICIT) {
        return !PyType_IS_GC(Py_TYPE(object)) || PyTuple_CheckExact(object) || PyDict_CheckExact(object);
    }
    /* A resized block can be a str, bytes or tuple. But it can also be a list's array whose second item is
     * one of those types, which looks like a header. In that case the "reference count" is an address, and is
     * far too large. */
    return *(uint64_t *)object < INT32_MAX &&
           (PyUnicode_CheckExact(object) || PyBytes_CheckExact(object) || PyTuple_CheckExact(object));
}

static void
explore_from_block(void *block, Entry *slot, void *row_facts)
{
    progress++;
    if (entry_row(*slot) == NO_ROW) {
        return;
    }
    Kind kind = ((const RowFacts *)row_facts)[entry_row(*slot)].kind;
    bool is_known = set_has(found, block) || set_has(found, (char *)block + sizeof(PyGC_Head));
    PyObject *object = is_known || kind == BUFFER || kind == STORAGE
                           ? NULL
                           : object_in_block(block, block_size(block, *slot));
    if (object && is_safe_to_read(object, kind)) {
        explore_from(object);
    }
}

void
discover_objects(AddressSet *objects, ObjectsWithWords *roots, const WalkRequest *request)
{
    found = objects, with_words = roots;
    is_in_programs_data = true;
    each_module(note_if_programs);
    each_running_frame(note_locals);
    explore();
    is_in_programs_data = false;
    roots->programs_count = roots->all.count;
    while (postponed.count) {
        PUSH(unexplored, POP(postponed));
    }
    each_root(note);
    explore_from(loaded_modules());
    each_tracked_object(interpreter.main, explore_from);
    if (request->rows) {
        blocks_each(explore_from_block, (void *)request->rows);
    }
    for (size_t i = 0; i < roots->all.count; i++) {
        PyObject *object = roots->all.items[i];
        EACH_UNKNOWN_FIELD(field, object) {
            note_if_object(*field);
        }
        explore();
    }
    RELEASE_STACK(unexplored);
    RELEASE_STACK(postponed);
}
