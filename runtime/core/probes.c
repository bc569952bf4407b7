#include "probes.h"
#include "pending.h"

static objobjproc plain_contains;

/* Moves a block, and all that it was charged, to another row. */
static OUTLINED void
transfer_recorded(void *block, Entry *slot, RowId to)
{
    RowId from = entry_row(*slot);
    Record *record = record_of(block);
    int64_t size = record->size;
    if (record->charge_count) {
        int64_t charged = 0;
        for (Charge *charge = record->charges; charge < record->charges + record->charge_count; charge++) {
            row_charge(charge->row, -(int64_t)charge->count, -charge->bytes);
            charged += charge->bytes;
        }
        if (charged > size) { /* trimmed since: the rest was scratch space */
            row_charge(untyped_row(ROW(from)->context, BUFFER), 1, charged - size);
        }
        Removed removed = block_remove(block, slot);
        free(removed.record);
        block_add(block, to, size);
    }
    else {
        row_charge(from, -1, -size);
        *slot = entry_for(block, to, entry_size(*slot));
    }
    row_hold(from, -1, -size);
    row_enter(to, size);
    /* A block that made a new peak was noted under its untyped row. */
    if (heap_size() >= rows.peak_bytes && size >= rows.peak_bytes / 100) {
        rows_note_peak();
    }
}

HOT void
transfer_small(Entry *slot, RowId to)
{
    Entry entry = *slot;
    int64_t size = entry_size(entry);
    *slot = entry_for(NULL, to, size) | (entry & 1);
    row_charge(entry_row(entry), -1, -size);
    row_hold(entry_row(entry), -1, -size);
    row_enter(to, size);
}

static void
transfer(void *block, Entry *slot, RowId to)
{
    entry_size(*slot) == HAS_RECORD ? transfer_recorded(block, slot, to) : transfer_small(slot, to);
}

HOT Entry *
find_settled(void *block)
{
    if (block == ledger.pending.block ? !settle_pending_quickly() : block == ledger.interrupted.block) {
        ledger_settle();
    }
    return block_find(block);
}

/* Whether the row that holds this block was charged all of it, or its record says who was. */
HOT bool
can_transfer(void *block, Entry entry)
{
    Record *record = entry_size(entry) == HAS_RECORD ? record_of(block) : NULL;
    if (record && record->charge_count) {
        return record->charges[0].row >= rows.first_open;
    }
    Kind kind = ROW(entry_row(entry))->kind;
    return entry_row(entry) >= rows.first_open && (kind == BUFFER || kind == IMPLICIT);
}

static OUTLINED void
adopt_in_general(RowId result, void *block)
{
    Entry *slot = find_settled(block);
    if (!slot || !can_transfer(block, *slot)) {
        return;
    }
    RowId storage = storage_row(result);
    if (ledger.observer && ROW(entry_row(*slot))->kind == IMPLICIT) {
        ledger.observer(ROW(result)->context, 0, -1);
    }
    if (ROW(entry_row(*slot))->kind != IMPLICIT) {
        ROW(entry_row(*slot))->claimed = storage;
    }
    transfer(block, slot, storage);
}

/* Most storage is a small buffer whose row has given blocks to this result before. */
HOT void
adopt(RowId result, void *block)
{
    if (!block) {
        return;
    }
    Entry *slot = cached_slot(block);
    Row *row = slot && entry_is_for(*slot, block) && is_small(entry_size(*slot)) ? ROW(entry_row(*slot)) : NULL;
    if (LIKELY(row && row->kind == BUFFER && row->claimed && row->claimed == ROW(result)->claimed)) {
        return transfer_small(slot, row->claimed);
    }
    adopt_in_general(result, block);
}

/* For C types of unknown layout (array, deque, ndarray): any field that points at a buffer
 * which this same context allocated and nobody has claimed. */
static OUTLINED void
adopt_pointed_to(RowId result, PyObject *object, size_t size)
{
    PyTypeObject *type = Py_TYPE(object);
    void **fields = (void **)object;
    size_t count = Py_MIN((size_t)type->tp_basicsize, size - preheader_size(type)) / sizeof *fields;
    for (size_t i = sizeof(PyObject) / sizeof *fields; i < count; i++) {
        Entry *slot = block_find_guess(fields[i]);
        Row *row = slot ? ROW(entry_row(*slot)) : NULL;
        if (row && row->context == ROW(result)->context && (row->kind == BUFFER || row->kind == GROWTH)) {
            adopt(result, fields[i]);
        }
    }
}

static OUTLINED void
adopt_any_storage(RowId result, PyObject *object, size_t size)
{
    PyTypeObject *type = Py_TYPE(object);
    if (instance_values_block(object)) {
        adopt(result, instance_values_block(object));
    }
    if (PyList_Check(object)) {
        adopt(result, ((PyListObject *)object)->ob_item);
    }
    else if (PyDict_Check(object)) {
        PyDictObject *dict = (PyDictObject *)object;
        adopt(result, dict->ma_values ? values_block(dict->ma_values) : (void *)dict->ma_keys);
    }
    else if (type == &PyByteArray_Type) {
        adopt(result, bytearray_block(object));
    }
    else if (type == &PySet_Type || type == &PyFrozenSet_Type) {
        PySetObject *set = (PySetObject *)object;
        adopt(result, set->table == set->smalltable ? NULL : set->table);
    }
    else {
        Context *context = ROW(result)->context;
        if (ROW(context->buffer)->live_count > 0 || ROW(context->growth)->live_count > 0) {
            adopt_pointed_to(result, object, size);
        }
    }
}

HOT void
adopt_storage(RowId result, PyObject *object, size_t size)
{
    PyTypeObject *type = Py_TYPE(object);
    if (type != &PyTuple_Type && type != &PyUnicode_Type && type != &PyLong_Type && type != &PyFloat_Type) {
        adopt_any_storage(result, object, size);
    }
}

/* An object is new here if its block is unclaimed and was charged to this probe's site.
 * Reference counts cannot tell: an __init__ may store `self`, and pop() returns a sole owner. */
static OUTLINED int
claim_in_general(PyObject *object)
{
    if (!holds_main_gil() || !ledger.on || tables_exhausted) {
        return 0;
    }
    Frame *frame = *current_frame_slot(attached_thread());
    Site *site = frame ? spot_of(frame)->site : NULL;
    void *block = block_of(object);
    Entry *slot = find_settled(block);
    RowId id = slot ? entry_row(*slot) : NO_ROW;
    if (site && id >= rows.first_open && ROW(id)->claimant == site) {
        RowId result = ROW(id)->claimed ? ROW(id)->claimed : row_for(ROW(id)->context, RESULT, ROW(id)->type);
        size_t size = block_size(block, *slot);
        ROW(id)->claimed = result;
        transfer(block, slot, result);
        adopt_storage(result, object, size);
    }
    return 0;
}

/* The same, without a call if the caches know enough. */
HOT int
claim(PyObject *object)
{
    Frame *frame = LIKELY(under_one_gil() && gate.quick_frees) ? *current_frame_slot(*gate.running) : NULL;
    Spot *spot = LIKELY(frame) ? cached_spot(frame) : NULL;
    if (UNLIKELY(!spot || !spot->site)) {
        return claim_in_general(object);
    }
    const Guess *guess = ledger.pending.guess;
    RowId result;
    size_t size;
    /* Usually the result is the last block made, and can skip its implicit row. */
    if ((uintptr_t)ledger.pending.block + guess->type_word * sizeof(void *) == (uintptr_t)&object->ob_type &&
        guess->type == (uintptr_t)Py_TYPE(object)) {
        Row *row = ROW(guess->row);
        result = row->claimed, size = guess->size;
        if (UNLIKELY(row->claimant != spot->site || !result || !heap_grows_quietly(size))) {
            return claim_in_general(object);
        }
        ledger.pending.block = NULL;
        *ledger.pending.slot += filling_for(result, size);
        row_enter(result, size);
    }
    else {
        void *block = block_of(object);
        Entry *slot = block == ledger.pending.block ? NULL : cached_slot(block);
        if (UNLIKELY(!slot)) {
            return claim_in_general(object);
        }
        slot = block_find_from(slot, block);
        Row *row = ROW(slot ? entry_row(*slot) : NO_ROW);
        if (!slot || row->claimant != spot->site) {
            return 0;
        }
        result = row->claimed, size = entry_size(*slot);
        if (UNLIKELY(!result || entry_row(*slot) < rows.first_open || size == HAS_RECORD)) {
            return claim_in_general(object);
        }
        transfer_small(slot, result);
    }
    adopt_storage(result, object, size);
    return 0;
}

static int
contains_or_claim(PyObject *tuple, PyObject *item)
{
    return PyTuple_GET_SIZE(tuple) ? plain_contains(tuple, item) : claim(item);
}

void
probes_connect(void)
{
    plain_contains = PyTuple_Type.tp_as_sequence->sq_contains;
    PyTuple_Type.tp_as_sequence->sq_contains = contains_or_claim;
}

void
probes_disconnect(void)
{
    PyTuple_Type.tp_as_sequence->sq_contains = plain_contains;
}
