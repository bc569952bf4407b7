#include "readout/ledger_readout.h"
#include "readout/exporter.h"
#include "readout/packed.h"
#include "hooks/collector.h"
#include "hooks/installation.h"
#include "native/resident.h"
#include "native/scheduler.h"
#include "native/slots.h"
#include "ledger/sample_table.h"
#include "ledger/series_recorder.h"

RowId
exported_under(RowId id)
{
    id = row_is_fully_claimed(ROW(id)) ? ROW(id)->claimed : id;
    return ROW(id)->kind == STORAGE ? ROW(id)->owner : id;
}

#define PACK_COUNTER(name, doc) .name = code_of_number(row->name + storage->name),

void
pack_row(Packer *packer, RowId id)
{
    static const Row nothing;
    const Row *row = ROW(id), *storage = row->kind == RESULT && row->claimed ? ROW(row->claimed) : &nothing;
    const ContextKey *key = &row->context->key;
    /* clang-format off */
    PACK(packer, LEDGER_ROW_FIELDS,
        .id = code_of_number(id),
        .place = code_of_place(packer, key->site->id),
        .type = code_of_text(packer, row->type),
        .kind = code_of_object(packer, kind_name(row->kind)),
        .via = code_of_text(packer, key->via),
        .package = code_of_text(packer, key->package),
        .imports = code_of_text(packer, key->tags.imports),
        .stack = code_of_stack(packer, key->stack),
        .callees = code_of_stack(packer, key->callees),
        .label = code_of_number(key->tags.label),
        .thread = code_of_text(packer, key->tags.thread),
        .cause = code_of_object(packer, cause_name(key->cause)),
        .instrumented = code_of_object(packer, PyBool_FromLong(key->site->function->instrumented)),
        .sampled = code_of_number(key->is_sampled),
        .count = code_of_number(row->count),
        .bytes = code_of_number(row->bytes + storage->bytes),
        .live_count = code_of_number(row->live_count),
        .live_bytes = code_of_number(row->live_bytes + storage->live_bytes),
        .peak_count = code_of_number(row->peak_count),
        .peak_bytes = code_of_number(row->peak_bytes + storage->peak_bytes),
        .examined = code_of_number(row->examined),
        .collected = code_of_number(row->collected),
        SUMMED_COUNTERS(PACK_COUNTER));
    /* clang-format on */
}

static PyObject *
export_series(const Series *series, RowId first_row)
{
    Packer packer = packer_begin(NULL, SeriesChange_type);
    for (uint32_t i = 0; i < series->samples.count; i++) {
        const Sample *sample = &series->samples.items[i];
        for (uint32_t j = 0; packer.bytes && j < sample->changes.count; j++) {
            Change change = sample->changes.items[j];
            RowId id = exported_under(change.row);
            if (id != change.row && ROW(change.row)->kind != IMPLICIT && series == &heap_series) {
                change.amount = 0; /* a result's storage does not count as another object */
            }
            if (change.row >= first_row) {
                PACK(&packer, SERIES_CHANGE_FIELDS, .row = code_of_number(id),
                     .at = code_of_number(sample->at), .amount = code_of_number(change.amount),
                     .live_bytes = code_of_number(change.live_bytes));
            }
        }
    }
    return packer_end(&packer);
}

static PyObject *
export_samples(void)
{
    PyObject *bytes = PyBytes_FromStringAndSize((char *)sample_table, sample_table_size());
    SampleTable *copy = bytes && sample_table ? (SampleTable *)PyBytes_AS_STRING(bytes) : NULL;
    for (uint32_t i = 0; copy && i < copy->stack_count; i++) {
        sampled_stacks(copy)[i].row = exported_under(sampled_stacks(copy)[i].row);
    }
    return bytes;
}

static PyObject *
export_sampled_places(Exporter *exporter)
{
    PyObject *places = PyDict_New();
    for (NodeId id = 1; places && sample_table && id < sample_table->node_count; id++) {
        uint32_t site = sample_nodes(sample_table)[id].site;
        if (exporter->places && exporter->places[site]) {
            continue;
        }
        PyObject *key = PyLong_FromLong(site), *place = key ? export_place(exporter, site) : NULL;
        if (!place || PyDict_SetItem(places, key, place) < 0) {
            Py_CLEAR(places);
        }
        Py_XDECREF(key);
        Py_XDECREF(place);
    }
    return places;
}

static PyObject *
export_pauses(void)
{
    PyObject *list = PyList_New(0);
    for (Pauses *pauses = collector.pauses; list && pauses < collector.pauses + GENERATIONS; pauses++) {
        append_or_clear(&list, NEW_STRUCT(GenerationPauses, .collections = PyLong_FromLongLong(pauses->count),
                                          .total_ns = PyLong_FromLongLong(pauses->total_ns),
                                          .worst_ns = PyLong_FromLongLong(pauses->worst_ns)));
    }
    return list;
}

static bool
has_live_blocks(const Row *row)
{
    const Row *storage = row->kind == RESULT && row->claimed ? ROW(row->claimed) : row;
    return row->live_count || row->live_bytes || storage->live_count;
}

/* Other threads wait during the export, and much of its time would go to cache misses. So each link of row ->
 * context -> site -> function is prefetched a dozen rows before the next link is read. */
HOT void
prefetch_later_rows(RowId id)
{
    if (id + 32 < rows.all.count) {
        __builtin_prefetch(ROW(id + 32)->context);
        __builtin_prefetch(ROW(id + 20)->context->key.site);
        __builtin_prefetch(ROW(id + 8)->context->key.site->function);
    }
}

static PyObject *
export_rows(RowId first_row, bool only_live)
{
    RowId first_in_series = only_live ? MAX_ROWS : first_row;
    ASSERT(ledger.on);
    if (!memory_exhausted && hooks_verify_and_commit()) {
        flush_for_readout();
        invariants_check();
        series_flush_timeline();
        if (heap_size() > rows.peak_bytes) {
            rows_note_peak();
        }
    }
    for (Row *row = ROW(1); row < ROW(rows.all.count); row++) {
        if (row_is_fully_claimed(row)) {
            move_observations(row);
        }
    }
    bool missed_native = is_counting_native && !slots_are_intact();
    Exporter exporter = export_begin();
    /* Copy the record first, so that it does not include the export's own memory and time. */
    MemoryRecord memory = memory_record_copy();
    Packer packer = packer_begin(&exporter, LedgerRow_type);
    for (RowId id = Py_MAX(first_row, 1); packer.bytes && id < rows.all.count; id++) {
        prefetch_later_rows(id);
        if (exported_under(id) == id && (!only_live || has_live_blocks(ROW(id)))) {
            pack_row(&packer, id);
        }
    }
    PyObject *list = packer_end(&packer);
    int64_t step = timeline.step;
    PyObject *samples = NULL;
    if (list) { /* exporting allocates, which must not add a sample to the series being read */
        Series kept = timeline;
        timeline.step = 0;
        samples = export_series(&kept, first_in_series);
        timeline.step = step;
    }
    PyObject *result = NEW_STRUCT(
        Readout, .rows = list, .timeline = samples, .timeline_step_ns = PyLong_FromLongLong(step),
        .heap = export_series(&heap_series, first_in_series),
        .heap_step = PyLong_FromLongLong(heap_series.step), .pauses = export_pauses(),
        .samples = export_samples(), .sampled_places = export_sampled_places(&exporter),
        .unknown_resizes = PyLong_FromLongLong(ledger.unknown_resizes),
        .unknown_resize_bytes = PyLong_FromLongLong(ledger.unknown_resize_bytes),
        .memory = PyBytes_FromStringAndSize((char *)&memory, sizeof memory),
        .missed_native = PyBool_FromLong(missed_native), .displaced = PyBool_FromLong(hooks_were_displaced),
        .exhausted = PyBool_FromLong(memory_exhausted));
    export_end(&exporter);
    fast_path_close();
    return result;
}

PyObject *
export_ledger(RowId first_row)
{
    return export_rows(first_row, false);
}

PyObject *
export_live_rows(void)
{
    return export_rows(0, true);
}
