#include "ledger/pending.h"
#include "ledger/journal.h"

/* A block of this size is noted in the journal while it is still pending. Filling it takes long enough for
 * the process to be killed before the next event. */
enum { JOURNALED_SIZE = 256 << 10 };

void
make_pending_unpredicted(void *block, size_t size, Context *context, Requester requester,
                         PredictionPair *pair)
{
    ASSERT(nothing_is_pending());
    placeholder.predictions.first.requester = is_small(size) ? requester : (Requester){0};
    placeholder.predictions.first.size = placeholder.size = size;
    placeholder.pair = pair;
    placeholder.context = context;
    if (UNLIKELY(size >= JOURNALED_SIZE) && journal && context) {
        journal_note_pending(untyped_row(context, BUFFER), size);
    }
    make_pending(block, NULL, &placeholder.predictions.first, size);
}

/* Before 3.13 a bytearray's contents come from the object allocator, and can look like an object's header. */
static bool
is_bytearray_contents(void *block)
{
    return ledger.last_bytearray && ((PyByteArrayObject *)ledger.last_bytearray)->ob_bytes == block;
}

/* Discovers new types. PyType_Ready() creates a weak reference to every type, static or not, for its bases'
 * lists of subclasses. So each type is seen here before its first instance is. */
static void
learn_type_from(PyWeakReference *reference)
{
    PyObject *target = reference->wr_object;
    if (target && Py_TYPE(target) && PyType_Check(target)) {
        type_learn((PyTypeObject *)target);
    }
}

static void
enter_buffer(Untyped new, const Prediction *missed)
{
    RowId row = untyped_row(new.context, BUFFER);
    enter_block(new.block, row, new.size);
    /* Before 3.13 dict key tables come from the object allocator, and are common enough to be worth
     * predicting. Their second word has both low bits set, which no type pointer or collector link has, so
     * the prediction uses that word as its "type". */
    uintptr_t word = ((uintptr_t *)new.block)[FIRST_TYPE_WORD];
    if ((word & 3) == 3) {
        prediction_learn(missed, row, FIRST_TYPE_WORD, word);
    }
}

static void
enter_object(Untyped new, PyObject *object, const Prediction *missed)
{
    PyTypeObject *type = Py_TYPE(object);
    RowId row =
        row_for(new.context, type == displayed_type(new.context) ? RESULT : IMPLICIT, type_name(type));
    new.context->makes_objects = true;
    if (type == &PyByteArray_Type) {
        /* A block with a Record is freed by the general path, which resets `last_bytearray`. */
        ledger.last_bytearray = object;
        row_add_block(row, new.size);
        block_add_with_record(new.block, row, new.size, NULL);
        after_entering(new.block, row, new.size);
    }
    else {
        enter_block(new.block, row, new.size);
    }
    if (ledger.observer) {
        ledger.observer(new.context, 0, 1);
    }
    else if (type != &PyByteArray_Type && !PyWeakref_CheckRefExact(object)) {
        prediction_learn(missed, row, (uintptr_t *)&object->ob_type - (uintptr_t *)new.block,
                         (uintptr_t)type);
    }
}

static void
commit_by_header(Untyped new, const Prediction *missed)
{
    PyObject *object = object_in_block(new.block, new.size);
    if (object && PyWeakref_CheckRefExact(object)) {
        learn_type_from((PyWeakReference *)object);
    }
    if (!object && COLLECTS_INSIDE_ALLOCATION && collector_is_running(interpreter.main) &&
        !ledger.collecting_thread && !ledger.interrupted.block) {
        ledger.interrupted = new;
        bool is_display = new.context && displayed_type(new.context);
        ledger.interrupted_display = is_display ? *current_frame_slot(attached_thread()) : NULL;
        fast_path_close();
    }
    else if (new.context && (!object || is_bytearray_contents(new.block))) {
        enter_buffer(new, missed);
    }
    else if (new.context) {
        enter_object(new, object, missed);
    }
}

OUTLINED void
commit_pending_general(void)
{
    ASSERT(ledger.pending.block);
    Pending pending = ledger.pending;
    const Prediction *prediction = pending.prediction;
    ledger.pending.block = NULL;
    if (is_placeholder(prediction)) {
        journal_note_pending(NO_ROW, 0);
        return commit_by_header((Untyped){pending.block, placeholder.size, placeholder.context}, prediction);
    }
    const Prediction *right = matching_prediction(prediction, pending.block);
    if (right) {
        *pending.slot += entry_delta_for(right->row, right->size);
        row_add_block(right->row, right->size);
        return heap_grew(right->size);
    }
    *pending.slot = 0;
    commit_by_header((Untyped){pending.block, prediction->size, ROW(prediction->row)->context}, prediction);
}

void
commit_interrupted(void)
{
    ASSERT(COLLECTS_INSIDE_ALLOCATION && ledger.interrupted.block);
    static const Prediction no_prediction;
    /* Clear the field only afterwards. While it is set, commit_by_header() cannot postpone the same block
     * again. */
    commit_by_header(ledger.interrupted, &no_prediction);
    ledger.interrupted.block = NULL;
}

static void *trusted_malloc;

void
pending_trust_allocator(void)
{
    trusted_malloc = outermost_object_malloc();
}

bool
pending_is_trusted(void)
{
    return outermost_object_malloc() == trusted_malloc;
}

void
commit_pending_if_typed(void)
{
    void *block = ledger.pending.block;
    const Prediction *prediction = ledger.pending.prediction;
    if (block && pending_is_trusted() &&
        object_in_block(block, is_placeholder(prediction) ? placeholder.size : prediction->size)) {
        commit_pending();
    }
}

void
ledger_commit(void)
{
    commit_pending();
    if (UNLIKELY(ledger.interrupted.block) && !collector_is_running(interpreter.main)) {
        commit_interrupted();
    }
}
