#include "ledger/claims.h"
#include "ledger/pending.h"
#include "ledger/samples.h"

static OUTLINED void
move_block_with_record(void *block, Entry *slot, RowId to)
{
    RowId from = entry_row(*slot);
    Record *record = record_of(block);
    int64_t size = record->size;
    if (record->charge_count) {
        int64_t charged = 0, count = 0;
        for (Charge *charge = record->charges; charge < record->charges + record->charge_count; charge++) {
            row_charge(charge->row, -(int64_t)charge->count, -charge->bytes);
            charged += charge->bytes, count += charge->count;
        }
        if (charged > size) { /* the block has shrunk since, so the excess was scratch space */
            RowId buffer = untyped_row(ROW(from)->context, BUFFER);
            row_charge(buffer, 1, charged - size);
            if (record->is_sampled) {
                samples_note_scratch(block, (Scratch){buffer, 1 - (double)size / charged, 1.0 / count});
            }
        }
    }
    else {
        row_charge(from, -1, -size);
    }
    if (record->is_sampled) {
        samples_note_claim(block, to);
    }
    if (record->charge_count && !record->is_sampled) {
        own_free(block_remove(block, slot).record);
        block_add(block, to, size);
    }
    else {
        record->charge_count = 0;
        *slot = entry_for(block, to, HAS_RECORD);
    }
    row_add_live(from, -1, -size);
    row_add_block(to, size);
    /* If this block set the peak, the peak columns still show it in the row that it just left. So record the
     * peak again, unless the block is under 1% of the peak, which is the columns' precision anyway. */
    if (heap_size() >= rows.peak_bytes && size >= rows.peak_bytes / 100) {
        rows_note_peak();
    }
}

void
move_block(void *block, Entry *slot, RowId to)
{
    entry_size(*slot) == HAS_RECORD ? move_block_with_record(block, slot, to) : move_small_block(slot, to);
}

Entry *
commit_and_find(void *block)
{
    if (block == ledger.pending.block ? !commit_pending_fast() : block == ledger.interrupted.block) {
        ledger_commit();
    }
    return block_find(block);
}

/* A block can move only if all its charges can be undone: they are in its own row or listed in its record,
 * and were made in the current window. */
HOT bool
can_move_block(void *block, Entry entry)
{
    Record *record = entry_size(entry) == HAS_RECORD ? record_of(block) : NULL;
    if (record && record->charge_count) {
        return record->charges[0].row >= rows.first_open;
    }
    Kind kind = ROW(entry_row(entry))->kind;
    return entry_row(entry) >= rows.first_open && (kind == BUFFER || kind == IMPLICIT);
}

static OUTLINED void
claim_storage_block_general(RowId result, void *block)
{
    Entry *slot = commit_and_find(block);
    if (!slot || !can_move_block(block, *slot)) {
        return;
    }
    RowId storage = storage_row(result);
    if (ledger.observer && ROW(entry_row(*slot))->kind == IMPLICIT) {
        ledger.observer(ROW(result)->context, 0, -1);
    }
    if (ROW(entry_row(*slot))->kind != IMPLICIT) {
        ROW(entry_row(*slot))->claimed = storage;
    }
    move_block(block, slot, storage);
}

/* Moves one block to the result's storage row. The shortcut is for a small buffer from a row that has
 * given blocks to this result before. */
HOT void
claim_storage_block(RowId result, void *block)
{
    if (!block) {
        return;
    }
    Entry *slot = cached_slot(block);
    Row *row =
        slot && entry_is_for(*slot, block) && is_small(entry_size(*slot)) ? ROW(entry_row(*slot)) : NULL;
    if (LIKELY(row && row->kind == BUFFER && row->claimed && row->claimed == ROW(result)->claimed)) {
        return move_small_block(slot, row->claimed);
    }
    claim_storage_block_general(result, block);
}

/* For C types whose layout is unknown, such as array, deque and ndarray. Claims each unclaimed buffer that a
 * field of the object points to, provided that the same context allocated the buffer. */
static OUTLINED void
claim_buffers_in_fields(RowId result, PyObject *object, size_t size)
{
    PyTypeObject *type = Py_TYPE(object);
    void **fields = (void **)object;
    size_t count = Py_MIN((size_t)type->tp_basicsize, size - preheader_size(type)) / sizeof *fields;
    for (size_t i = sizeof(PyObject) / sizeof *fields; i < count; i++) {
        Entry *slot = block_find_if_address(fields[i]);
        Row *row = slot ? ROW(entry_row(*slot)) : NULL;
        if (row && row->context == ROW(result)->context && (row->kind == BUFFER || row->kind == GROWTH)) {
            claim_storage_block(result, fields[i]);
        }
    }
}

void
claim_any_storage(RowId result, PyObject *object, size_t size)
{
    PyTypeObject *type = Py_TYPE(object);
    if (instance_values_block(object)) {
        claim_storage_block(result, instance_values_block(object));
    }
    if (PyList_Check(object)) {
        claim_storage_block(result, ((PyListObject *)object)->ob_item);
    }
    else if (PyDict_Check(object)) {
        PyDictObject *dict = (PyDictObject *)object;
        claim_storage_block(result, dict->ma_values ? values_block(dict->ma_values) : (void *)dict->ma_keys);
    }
    else if (PyUnicode_Check(object)) {
        claim_storage_block(result,
                            PyUnicode_IS_COMPACT(object) ? NULL : ((PyUnicodeObject *)object)->data.any);
    }
    else if (type == &PyByteArray_Type) {
        claim_storage_block(result, bytearray_block(object));
    }
    else if (type == &PySet_Type || type == &PyFrozenSet_Type) {
        PySetObject *set = (PySetObject *)object;
        claim_storage_block(result, set->table == set->smalltable ? NULL : set->table);
    }
    else {
        Context *context = ROW(result)->context;
        if (ROW(context->buffer)->live_count > 0 || ROW(context->growth)->live_count > 0) {
            claim_buffers_in_fields(result, object, size);
        }
    }
}
