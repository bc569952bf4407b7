#include "pending.h"
#include "collector.h"

Guess guesses[GUESS_COUNT];
const Guess no_guess = {.type = (PyTypeObject *)-1, .type_word = FIRST_TYPE_WORD};

void
forget_guesses(void)
{
    memset(guesses, 0, sizeof guesses);
    ledger.pending.guess = &no_guess;
}

/* Before 3.13 a bytearray's contents, which can be anything, come from the object allocator. */
static bool
is_bytearray_contents(void *block)
{
    return ledger.last_bytearray && ((PyByteArrayObject *)ledger.last_bytearray)->ob_bytes == block;
}

OUTLINED void
settle_unguessed(Pending pending)
{
    PyObject *object = object_in_block(pending.block, pending.size);
    if (object && PyWeakref_CheckRefExact(object)) {
        /* Readying a type, static or not, makes a weak reference to it before any instance. */
        PyObject *target = ((PyWeakReference *)object)->wr_object;
        if (target && Py_TYPE(target) && PyType_Check(target)) {
            type_learn((PyTypeObject *)target);
        }
    }
    if (!object && COLLECTS_INSIDE_ALLOCATION && collector_is_running(gate.interp) &&
        !collector.inside && !ledger.interrupted.block) {
        ledger.interrupted = pending;
        gate_shut();
        return;
    }
    Context *context = pending.context;
    if (!context) {
        return;
    }
    if (!object || is_bytearray_contents(pending.block)) {
        RowId buffer = untyped_row(context, BUFFER);
        enter_block(pending.block, buffer, pending.size);
        /* Before 3.13 small dict tables come this way. No object's header has both these bits set. */
        uintptr_t word = ((uintptr_t *)pending.block)[FIRST_TYPE_WORD];
        if ((word & 3) == 3 && pending.size < HAS_RECORD) {
            *guess_for(context, pending.size) = (Guess){context, (PyTypeObject *)word, pending.size, FIRST_TYPE_WORD, buffer};
        }
        return;
    }
    PyTypeObject *type = Py_TYPE(object);
    RowId row = row_for(context, IMPLICIT, type_name(type));
    context->makes_objects = true;
    if (type == &PyByteArray_Type) {
        ledger.last_bytearray = object; /* its record brings its death to the general path */
        row_enter(row, pending.size);
        block_add_with_record(pending.block, row, pending.size, NULL);
        heap_grew(pending.size);
    }
    else {
        enter_block(pending.block, row, pending.size);
    }
    if (ledger.observer) {
        ledger.observer(context, 0, 1);
    }
    else if (type != &PyByteArray_Type && !PyWeakref_CheckRefExact(object) && pending.size < HAS_RECORD) {
        uint32_t type_word = preheader_size(type) / sizeof(void *) + 1;
        *guess_for(context, pending.size) = (Guess){context, type, pending.size, type_word, row};
    }
}

void
settle_interrupted(void)
{
    Pending pending = ledger.interrupted;
    settle_unguessed(pending); /* the slot is still taken, so it cannot be put back */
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
