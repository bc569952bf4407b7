#include "export.h"
#include "collector.h"
#include "hooks.h"
#include "series.h"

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
        .texts = zeroed(text_count() * sizeof(PyObject *)),
        .places = zeroed((sites.count + 1) * sizeof(PyObject *)),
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

/* Whether probes have moved away all that a row ever held. What was noted of its blocks on their
 * way through (a peak, a collection, a sample) belongs where they went. */
static bool
was_only_passed_through(const Row *row)
{
    return row->kind != RESULT && row->claimed && !row->count && !row->bytes && !row->live_count;
}

static RowId
exported_under(RowId id)
{
    id = was_only_passed_through(ROW(id)) ? ROW(id)->claimed : id;
    return ROW(id)->kind == STORAGE ? ROW(id)->owner : id;
}

static void
forward_notes(Row *row)
{
    Row *heir = ROW(row->claimed);
    heir->peak_count += row->peak_count;
    heir->peak_bytes += row->peak_bytes;
    heir->examined += row->examined;
    row->peak_count = row->peak_bytes = row->examined = 0;
}

/* The fields are those that runtime/readout.py unpacks. */
static PyObject *
export_row(Exporter *exporter, RowId id)
{
    static const Row nothing;
    const Row *row = ROW(id), *storage = row->kind == RESULT && row->claimed ? ROW(row->claimed) : &nothing;
    const ContextKey *key = &row->context->key;
    return Py_BuildValue("(IOOiOOOIOiOLLLLLLLL)", id, export_place(exporter, key->site->id),
                         export_text(exporter, row->type), row->kind, export_text(exporter, key->via),
                         key->importing ? Py_True : Py_False, export_stack(exporter, key->stack), key->label,
                         export_text(exporter, key->thread), key->cause,
                         key->site->function->instrumented ? Py_True : Py_False, (long long)row->count,
                         (long long)(row->bytes + storage->bytes), (long long)row->live_count,
                         (long long)(row->live_bytes + storage->live_bytes), (long long)row->peak_count,
                         (long long)(row->peak_bytes + storage->peak_bytes), (long long)row->examined,
                         (long long)row->collected);
}

static PyObject *
export_series(const Series *series, RowId first_row)
{
    PyObject *list = PyList_New(0);
    for (uint32_t i = 0; i < series->samples.count; i++) {
        const Sample *sample = &series->samples.items[i];
        for (uint32_t j = 0; list && j < sample->changes.count; j++) {
            Change change = sample->changes.items[j];
            RowId id = exported_under(change.row);
            if (id != change.row && ROW(change.row)->kind != IMPLICIT && series == &heap_series) {
                change.first = 0; /* a result's storage is no further object */
            }
            if (change.row >= first_row) {
                append_or_clear(&list, Py_BuildValue("(ILLL)", id, (long long)sample->at,
                                                     (long long)change.first, (long long)change.live_bytes));
            }
        }
    }
    return Py_BuildValue("(LN)", (long long)series->step, list);
}

static PyObject *
export_pauses(void)
{
    PyObject *list = PyList_New(0);
    for (Pauses *pauses = collector.pauses; list && pauses < collector.pauses + GENERATIONS; pauses++) {
        append_or_clear(&list, Py_BuildValue("(LLL)", (long long)pauses->count, (long long)pauses->total_ns,
                                             (long long)pauses->worst_ns));
    }
    return list;
}

PyObject *
export_ledger(RowId first_row)
{
    if (!tables_exhausted && hooks_are_reached()) {
        series_flush_timeline();
        if (heap_size() > rows.peak_bytes) {
            rows_note_peak();
        }
    }
    for (Row *row = ROW(1); row < ROW(rows.all.count); row++) {
        if (was_only_passed_through(row)) {
            forward_notes(row);
        }
    }
    Exporter exporter = export_begin();
    PyObject *list = PyList_New(0);
    for (RowId id = Py_MAX(first_row, 1); list && id < rows.all.count; id++) {
        if (exported_under(id) == id) {
            append_or_clear(&list, export_row(&exporter, id));
        }
    }
    int64_t step = timeline.step;
    PyObject *samples = NULL;
    if (list) { /* no tick may add a sample while they are read */
        Series kept = timeline;
        timeline.step = 0;
        samples = export_series(&kept, first_row);
        timeline.step = step;
    }
    PyObject *result = Py_BuildValue(
        "{sNsNsNsNs(LL)sOsO}", "rows", list, "timeline", samples, "heap",
        export_series(&heap_series, first_row), "pauses", export_pauses(), "unknown_resizes",
        (long long)ledger.unknown_resizes, (long long)ledger.unknown_resize_bytes, "displaced",
        hooks_were_displaced ? Py_True : Py_False, "exhausted", tables_exhausted ? Py_True : Py_False);
    export_end(&exporter);
    gate_shut();
    return result;
}
