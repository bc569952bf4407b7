#include "hooks/probes.h"
#include "ledger/pending.h"
#include "ledger/claims.h"
#include "ledger/events.h"

static objobjproc original_contains;

/* The object is this site's result if its block was charged to this site and has not been claimed yet.
 * Reference counts could not show that: an __init__ may have stored `self` elsewhere, and pop() returns an
 * old object with a count of 1. */
static OUTLINED int
claim_general(PyObject *object)
{
    if (!holds_main_gil() || !ledger.on || memory_exhausted) {
        return 0;
    }
    ledger_catch_up();
    Frame *frame = *current_frame_slot(attached_thread());
    Site *site = frame ? site_cache_get(frame)->site : NULL;
    void *block = block_of(object);
    Entry *slot = commit_and_find(block);
    RowId id = slot ? entry_row(*slot) : NO_ROW;
    if (site && id >= rows.first_open && ROW(id)->claimant == site) {
        RowId result = ROW(id)->claimed ? ROW(id)->claimed : row_for(ROW(id)->context, RESULT, ROW(id)->type);
        size_t size = block_size(block, *slot);
        ROW(id)->claimed = result;
        move_block(block, slot, result);
        claim_storage(result, object, size);
    }
    return 0;
}

/* The fast path of claim_general(). */
HOT int
claim(PyObject *object)
{
    Frame *frame = LIKELY(under_one_gil() && PEEK(fast_path.frees))
                       ? *current_frame_slot(*interpreter.running_thread)
                       : NULL;
    CachedSite *cached = LIKELY(frame) ? site_cache_find(frame) : NULL;
    if (UNLIKELY(!cached || !cached->site)) {
        return claim_general(object);
    }
    const Prediction *prediction = ledger.pending.prediction;
    RowId result;
    size_t size;
    /* Usually the result is the pending block, and is committed straight to the result row. */
    if ((uintptr_t)ledger.pending.block + prediction->type_word * sizeof(void *) ==
            (uintptr_t)&object->ob_type &&
        prediction->type == (uintptr_t)Py_TYPE(object)) {
        Row *row = ROW(prediction->row);
        result = row->claimed, size = prediction->size;
        if (UNLIKELY(row->claimant != cached->site || !result || !heap_has_room(size))) {
            return claim_general(object);
        }
        heap_take_room(size);
        ledger.pending.block = NULL;
        *ledger.pending.slot += entry_delta_for(result, size);
        row_add_block(result, size);
    }
    else {
        void *block = block_of(object);
        Entry *slot = block == ledger.pending.block ? NULL : cached_slot(block);
        if (UNLIKELY(!slot)) {
            return claim_general(object);
        }
        slot = block_find_from(slot, block);
        Row *row = ROW(slot ? entry_row(*slot) : NO_ROW);
        if (!slot || row->claimant != cached->site) {
            return 0;
        }
        result = row->claimed, size = entry_size(*slot);
        if (UNLIKELY(!result || entry_row(*slot) < rows.first_open || size == HAS_RECORD)) {
            return claim_general(object);
        }
        move_small_block(slot, result);
    }
    claim_storage(result, object, size);
    return 0;
}

static int
contains_or_claim(PyObject *tuple, PyObject *item)
{
    return PyTuple_GET_SIZE(tuple) ? original_contains(tuple, item) : claim(item);
}

void
probes_connect(void)
{
    original_contains = PyTuple_Type.tp_as_sequence->sq_contains;
    PyTuple_Type.tp_as_sequence->sq_contains = contains_or_claim;
}

void
probes_disconnect(void)
{
    PyTuple_Type.tp_as_sequence->sq_contains = original_contains;
}
