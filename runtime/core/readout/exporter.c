#include "readout/exporter.h"
#include "attribution/activity.h"

static PyTypeObject *place_type;
static PyObject *opcode_names;

void
export_configure(PyObject *type, PyObject *names)
{
    Py_XSETREF(place_type, (PyTypeObject *)Py_NewRef(type));
    Py_XSETREF(opcode_names, Py_NewRef(names));
}

Exporter
export_begin(void)
{
    own_work_begin();
    return (Exporter){
        .texts = alloc_zeroed(text_count() * sizeof(PyObject *)),
        .places = alloc_zeroed((sites.count + 1) * sizeof(PyObject *)),
        .text_count = text_count(),
        .place_count = sites.count,
        .collector_was_enabled = PyGC_Disable(),
    };
}

static void
release_all(PyObject **objects, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        Py_XDECREF(objects[i]);
    }
    free(objects);
}

void
export_end(Exporter *exporter)
{
    release_all(exporter->texts, exporter->text_count);
    release_all(exporter->places, exporter->place_count);
    MAP_EACH(item, &exporter->stacks) {
        Py_DECREF((PyObject *)item->value);
    }
    map_clear(&exporter->stacks);
    if (exporter->collector_was_enabled) {
        PyGC_Enable();
    }
    own_work_end();
}

PyObject *
export_text(Exporter *exporter, Text text)
{
    if (!exporter->texts[text]) {
        exporter->texts[text] = text_to_object(text);
    }
    return exporter->texts[text];
}

/* These tuples can be in no cycle. Untracked, they add nothing to the program's collections. */
static PyObject *
untracked(PyObject *tuple)
{
    if (tuple && PyObject_GC_IsTracked(tuple)) {
        PyObject_GC_UnTrack(tuple);
    }
    return tuple;
}

static PyObject *
number_or_none(int value)
{
    return value < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(value);
}

/* The fields are in the order of runtime.model.Place. */
PyObject *
export_place(Exporter *exporter, uint32_t id)
{
    if (exporter->places[id]) {
        return exporter->places[id];
    }
    Site *site = sites.items[id];
    Function *function = site->function;
    PyObject *arguments =
        Py_BuildValue("((OOOiiiNiNNO))", export_text(exporter, function->name),
                      export_text(exporter, function->module), export_text(exporter, function->file),
                      function->first_line, function->first_column, site->line, number_or_none(site->column),
                      site->end_line, number_or_none(site->end_column), number_or_none(site->pc),
                      site->pc < 0 ? export_text(exporter, 0) : PyTuple_GetItem(opcode_names, site->opcode));
    PyObject *place =
        arguments ? PyTuple_Type.tp_new(place_type, arguments, NULL) : NULL; /* runs no Python */
    Py_XDECREF(arguments);
    return exporter->places[id] = untracked(place);
}

PyObject *
export_stack(Exporter *exporter, Stack stack)
{
    PyObject *places = (PyObject *)map_get(&exporter->stacks, stack + 1);
    if (places) {
        return places;
    }
    const uint32_t *frames = stack_frames(stack);
    places = PyTuple_New(frames[0]);
    for (uint32_t i = 0; places && i < frames[0]; i++) {
        PyObject *place = export_place(exporter, frames[i + 1]);
        if (place) {
            PyTuple_SET_ITEM(places, i, Py_NewRef(place));
        }
        else {
            Py_CLEAR(places);
        }
    }
    if (places) {
        map_put(&exporter->stacks, stack + 1, (uint64_t)untracked(places));
    }
    return places;
}

void
append_or_clear(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, untracked(item)) < 0) {
        Py_CLEAR(*list);
    }
    Py_XDECREF(item);
}
