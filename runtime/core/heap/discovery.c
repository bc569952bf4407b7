#include "heap/discovery.h"
#include "heap/roots.h"
#include "ledger/types.h"
#include "cpython/interpreter.h"
#include "cpython/lookups.h"

static AddressSet *found;
static STACK(PyObject *) unexplored;

static void
note(PyObject *object, PyObject *Py_UNUSED(key))
{
    if (set_add(found, object) && !is_leaf(object)) {
        PUSH(unexplored, object);
    }
}

static void
explore(void)
{
    while (unexplored.count) {
        each_reference(POP(unexplored), note);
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
discover_objects(AddressSet *objects, const WalkRequest *request)
{
    found = objects;
    each_root(note);
    explore_from(loaded_modules());
    each_tracked_object(interpreter.main, explore_from);
    if (request->rows) {
        blocks_each(explore_from_block, (void *)request->rows);
    }
    RELEASE_STACK(unexplored);
}
