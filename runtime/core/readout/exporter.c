#include "readout/exporter.h"
#include "attribution/activity.h"

typedef struct {
    PLACE_FIELDS(AS_MEMBER)
} PlaceFields;

#define AS_FIELD_NAME(field, doc) #field,
static const char *const place_field_names[] = {PLACE_FIELDS(AS_FIELD_NAME)};
enum { PLACE_FIELD_COUNT = sizeof(PlaceFields) / sizeof(PyObject *) };

typedef struct {
    Py_ssize_t count;
    int fields[PLACE_FIELD_COUNT]; /* for each item of a place, its index in PlaceFields */
} PlaceLayout;

static PyTypeObject *place_type;
static PlaceLayout place_layout;
static PyObject *opcode_names;

static int
place_field_named(PyObject *name)
{
    for (int i = 0; PyUnicode_Check(name) && i < PLACE_FIELD_COUNT; i++) {
        if (!PyUnicode_CompareWithASCIIString(name, place_field_names[i])) {
            return i;
        }
    }
    PyErr_Format(PyExc_ValueError,
                 "the core cannot fill a place's field %R: PLACE_FIELDS in base/schema.h does not list it",
                 name);
    return -1;
}

static int
read_place_layout(PyObject *names, PlaceLayout *layout)
{
    for (layout->count = 0; layout->count < PyTuple_GET_SIZE(names); layout->count++) {
        int field = place_field_named(PyTuple_GET_ITEM(names, layout->count));
        if (field < 0) {
            return -1;
        }
        if (layout->count == PLACE_FIELD_COUNT) {
            PyErr_SetString(PyExc_ValueError, "a place's fields must have distinct names");
            return -1;
        }
        layout->fields[layout->count] = field;
    }
    return 0;
}

int
export_configure(PyTypeObject *type, PyObject *names)
{
    PyObject *fields = PyObject_GetAttrString((PyObject *)type, "_fields");
    if (!fields || !PyTuple_Check(fields) || !PyType_IsSubtype(type, &PyTuple_Type)) {
        Py_XDECREF(fields);
        PyErr_Format(PyExc_TypeError, "a place must be a named tuple, and %s is not", type->tp_name);
        return -1;
    }
    PlaceLayout layout = {0};
    int status = read_place_layout(fields, &layout);
    Py_DECREF(fields);
    if (status == 0) {
        place_layout = layout;
        Py_XSETREF(place_type, (PyTypeObject *)Py_NewRef(type));
        Py_XSETREF(opcode_names, Py_NewRef(names));
    }
    return status;
}

PyTypeObject *
place_class(void)
{
    return place_type;
}

Exporter
export_begin(void)
{
    own_work_begin();
    return (Exporter){
        .texts = pool_alloc(NULL, text_count() * sizeof(PyObject *)),
        .text_count = text_count(),
        .place_count = site_count(),
        .collector_was_enabled = PyGC_Disable(),
    };
}

static void
release_all(PyObject **objects, uint32_t count)
{
    for (uint32_t i = 0; objects && i < count; i++) {
        Py_XDECREF(objects[i]);
    }
    own_free(objects);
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
    ASSERT(text < exporter->text_count);
    if (!exporter->texts) {
        return text_to_object(text);
    }
    if (!exporter->texts[text]) {
        exporter->texts[text] = text_to_object(text);
    }
    return Py_XNewRef(exporter->texts[text]);
}

/* Exported tuples can be in no cycle. Untracking them keeps them from adding work to the program's
 * collections. */
PyObject *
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

/* Takes over the fields' references. */
static PyObject *
place_new(PlaceFields fields)
{
    PyObject **values = (PyObject **)&fields;
    PyObject *items = PyTuple_New(place_layout.count);
    for (Py_ssize_t i = 0; items && i < place_layout.count; i++) {
        PyObject *value = values[place_layout.fields[i]];
        PyTuple_SET_ITEM(items, i, Py_XNewRef(value));
        if (!value) {
            Py_CLEAR(items);
        }
    }
    for (int i = 0; i < PLACE_FIELD_COUNT; i++) {
        Py_XDECREF(values[i]);
    }
    /* Call tuple.__new__ directly. The class's own __new__ is Python code, and no Python code may run during
     * an export. */
    PyObject *arguments = items ? PyTuple_Pack(1, items) : NULL;
    PyObject *place = arguments ? PyTuple_Type.tp_new(place_type, arguments, NULL) : NULL;
    Py_XDECREF(arguments);
    Py_XDECREF(items);
    return untracked(place);
}

Position
position_of(const Site *site)
{
    return (Position){
        site->function->first_line, site->function->first_column, site->source.line, site->source.column,
        site->source.end_line,      site->source.end_column,      site->pc,          site->opcode};
}

PyObject *
place_at(PyObject *function, PyObject *module, PyObject *file, Position at)
{
    if (!place_type) {
        Py_XDECREF(function);
        Py_XDECREF(module);
        Py_XDECREF(file);
        return PyErr_Format(PyExc_RuntimeError, "call configure() before reading the core");
    }
    return place_new((PlaceFields){
        .function = function,
        .module = module,
        .file = file,
        .first_line = PyLong_FromLong(at.first_line),
        .first_column = PyLong_FromLong(at.first_column),
        .line = PyLong_FromLong(at.line),
        .column = number_or_none(at.column),
        .end_line = PyLong_FromLong(at.end_line),
        .end_column = number_or_none(at.end_column),
        .pc = number_or_none(at.pc),
        .opcode = at.pc < 0 ? PyUnicode_New(0, 0) : Py_XNewRef(PyTuple_GetItem(opcode_names, at.opcode)),
    });
}

static PyObject *
place_of(Exporter *exporter, const Site *site)
{
    const Function *function = site->function;
    return place_at(export_text(exporter, function->name), export_text(exporter, function->module),
                    export_text(exporter, function->file), position_of(site));
}

PyObject *
export_place(Exporter *exporter, uint32_t id)
{
    ASSERT(id < exporter->place_count);
    if (!exporter->places &&
        !(exporter->places = pool_alloc(NULL, exporter->place_count * sizeof(PyObject *)))) {
        return place_of(exporter, site_with_id(id));
    }
    if (!exporter->places[id]) {
        exporter->places[id] = place_of(exporter, site_with_id(id));
    }
    return Py_XNewRef(exporter->places[id]);
}

PyObject *
export_stack(Exporter *exporter, Stack stack)
{
    PyObject *places = (PyObject *)map_get(&exporter->stacks, stack + 1);
    if (places) {
        return Py_NewRef(places);
    }
    const uint32_t *frames = stack_frames(stack);
    places = PyTuple_New(frames[0]);
    for (uint32_t i = 0; places && i < frames[0]; i++) {
        PyObject *place = export_place(exporter, frames[i + 1]);
        if (place) {
            PyTuple_SET_ITEM(places, i, place);
        }
        else {
            Py_CLEAR(places);
        }
    }
    bool is_shared = places && map_put(&exporter->stacks, stack + 1, (uint64_t)untracked(places));
    return is_shared ? Py_NewRef(places) : places;
}

void
append_or_clear(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, untracked(item)) < 0) {
        Py_CLEAR(*list);
    }
    Py_XDECREF(item);
}
