#include "pending.h"
#include "collector.h"

void
make_pending_unguessed(void *block, size_t size, Context *context, const void *place, GuessPair *pair)
{
    blank.guesses.first.place = is_small(size) ? place : NULL;
    blank.guesses.first.size = blank.size = size;
    blank.pair = pair;
    blank.context = context;
    make_pending(block, NULL, &blank.guesses.first, size);
}

/* Before 3.13 a bytearray's contents, which can be anything, come from the object allocator. */
static bool
is_bytearray_contents(void *block)
{
    return ledger.last_bytearray && ((PyByteArrayObject *)ledger.last_bytearray)->ob_bytes == block;
}

/* Readying a type, static or not, makes a weak reference to it before any instance. */
static void
learn_type_from(PyWeakReference *reference)
{
    PyObject *target = reference->wr_object;
    if (target && Py_TYPE(target) && PyType_Check(target)) {
        type_learn((PyTypeObject *)target);
    }
}

static void
enter_buffer(Untyped new, const Guess *wrong)
{
    RowId row = untyped_row(new.context, BUFFER);
    enter_block(new.block, row, new.size);
    /* Before 3.13 small dict tables come this way. No object's header has both these bits set. */
    uintptr_t word = ((uintptr_t *)new.block)[FIRST_TYPE_WORD];
    if ((word & 3) == 3) {
        guess_learn(wrong, row, FIRST_TYPE_WORD, word);
    }
}

static void
enter_object(Untyped new, PyObject *object, const Guess *wrong)
{
    PyTypeObject *type = Py_TYPE(object);
    RowId row =
        row_for(new.context, type == displayed_type(new.context) ? RESULT : IMPLICIT, type_name(type));
    new.context->makes_objects = true;
    if (type == &PyByteArray_Type) {
        ledger.last_bytearray = object; /* its record brings its death to the general path */
        row_enter(row, new.size);
        block_add_with_record(new.block, row, new.size, NULL);
        heap_grew(new.size);
    }
    else {
        enter_block(new.block, row, new.size);
    }
    if (ledger.observer) {
        ledger.observer(new.context, 0, 1);
    }
    else if (type != &PyByteArray_Type && !PyWeakref_CheckRefExact(object)) {
        guess_learn(wrong, row, (uintptr_t *)&object->ob_type - (uintptr_t *)new.block, (uintptr_t)type);
    }
}

static void
settle_by_header(Untyped new, const Guess *wrong)
{
    PyObject *object = object_in_block(new.block, new.size);
    if (object && PyWeakref_CheckRefExact(object)) {
        learn_type_from((PyWeakReference *)object);
    }
    if (!object && COLLECTS_INSIDE_ALLOCATION && collector_is_running(gate.interp) && !collector.inside &&
        !ledger.interrupted.block) {
        ledger.interrupted = new;
        bool is_display = new.context && displayed_type(new.context);
        ledger.interrupted_display = is_display ? *current_frame_slot(attached_thread()) : NULL;
        gate_shut();
    }
    else if (new.context && (!object || is_bytearray_contents(new.block))) {
        enter_buffer(new, wrong);
    }
    else if (new.context) {
        enter_object(new, object, wrong);
    }
}

OUTLINED void
settle_pending_in_general(void)
{
    Pending pending = ledger.pending;
    const Guess *guess = pending.guess;
    ledger.pending.block = NULL;
    if (guess_is_blank(guess)) {
        return settle_by_header((Untyped){pending.block, blank.size, blank.context}, guess);
    }
    const Guess *right = guess_that_holds(guess, pending.block);
    if (right) {
        *pending.slot += right->filling;
        row_enter(right->row, right->size);
        return heap_grew(right->size);
    }
    *pending.slot = 0;
    settle_by_header((Untyped){pending.block, guess->size, ROW(guess->row)->context}, guess);
}

void
settle_interrupted(void)
{
    static const Guess of_no_place;
    settle_by_header(ledger.interrupted, &of_no_place); /* while it is set, it cannot be put back */
    ledger.interrupted.block = NULL;
}

void
ledger_settle(void)
{
    settle_pending();
    if (UNLIKELY(ledger.interrupted.block) && !collector_is_running(gate.interp)) {
        settle_interrupted();
    }
}
