#include "ledger.h"
#include "collector.h"
#include "freelists.h"
#include "series.h"

Ledger ledger;
PyMemAllocatorEx object_allocator, memory_allocator;

/* What a context's last block of some size turned out to be. */
typedef struct {
    Context *context;
    PyTypeObject *type;
    uint32_t size;
    uint32_t type_word;
    RowId row;
} __attribute__((aligned(32))) Guess;

enum { GUESS_COUNT = 1 << 12 };
static Guess guesses[GUESS_COUNT];

void
ledger_forget_guesses(void)
{
    memset(guesses, 0, sizeof guesses);
}

HOT Guess *
guess_for(Context *context, size_t size)
{
    return &guesses[(context->id * 67 + size) % GUESS_COUNT];
}

HOT void
enter_block(void *block, RowId row, size_t size)
{
    row_charge(row, 1, size);
    row_hold(row, 1, size);
    block_add(block, row, size);
    heap_grew(size);
}

/* ---- Typing the pending block ---- */

/* A pre-header holds pointers or nothing where a shorter header has its reference count. */
HOT bool
preheader_is_real(const uintptr_t *words, uint32_t type_word)
{
    return type_word == FIRST_TYPE_WORD ||
           (words[0] - 1 >= UINT16_MAX && words[type_word - 3] - 1 >= UINT16_MAX);
}

/* Before 3.13 a bytearray's contents, which can be anything, come from the object allocator. */
static bool
is_bytearray_contents(void *block)
{
    return ledger.last_bytearray && ((PyByteArrayObject *)ledger.last_bytearray)->ob_bytes == block;
}

static COLD void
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
        enter_block(pending.block, untyped_row(context, BUFFER), pending.size);
        return;
    }
    PyTypeObject *type = Py_TYPE(object);
    RowId row = row_for(context, IMPLICIT, type_name(type));
    context->makes_objects = true;
    if (type == &PyByteArray_Type) {
        ledger.last_bytearray = object; /* its record brings its death to the general path */
        row_charge(row, 1, pending.size);
        row_hold(row, 1, pending.size);
        block_add_with_record(pending.block, row, pending.size, NULL);
        heap_grew(pending.size);
    }
    else {
        enter_block(pending.block, row, pending.size);
    }
    if (ledger.observer) {
        ledger.observer(context, 0, 1);
    }
    else if (type != &PyByteArray_Type && !PyWeakref_CheckRefExact(object) && pending.size <= UINT32_MAX) {
        uint32_t type_word = preheader_size(type) / sizeof(void *) + 1;
        *guess_for(context, pending.size) = (Guess){context, type, pending.size, type_word, row};
    }
}

/* The row of the pending block if it is what the last one like it was, or NO_ROW. */
HOT RowId
guess_pending(void)
{
    const Pending *pending = &ledger.pending;
    if (UNLIKELY(!pending->context)) {
        return NO_ROW;
    }
    const Guess *guess = guess_for(pending->context, pending->size);
    const uintptr_t *words = pending->block;
    bool right = guess->context == pending->context && guess->size == pending->size &&
                 words[guess->type_word] == (uintptr_t)guess->type && preheader_is_real(words, guess->type_word);
    return LIKELY(right) ? guess->row : NO_ROW;
}

HOT void
settle_pending(void)
{
    if (!ledger.pending.block) {
        return;
    }
    RowId row = guess_pending();
    Pending pending = ledger.pending;
    ledger.pending.block = NULL;
    if (LIKELY(row)) {
        enter_block(pending.block, row, pending.size);
    }
    else {
        settle_unguessed(pending);
    }
}

static void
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

/* ---- Finding the context ---- */

static bool
is_counting(void)
{
    if (!holds_main_gil() || !ledger.on) {
        return false;
    }
    ledger.general_events++;
    if (UNLIKELY(tables_exhausted)) {
        ledger.pending.block = ledger.interrupted.block = NULL;
        gate_shut();
        return false;
    }
    ledger_settle();
    series_tick();
    gate.quick_frees = !collector.inside && !ledger.interrupted.block && !timeline.step;
    return true;
}

static COLD Context *
context_in_general(void)
{
    if (!is_counting() || activity.own_work) {
        return NULL;
    }
    PyThreadState *thread = attached_thread();
    if (!thread || thread->interp != gate.interp) {
        return NULL;
    }
    if (activity.importing || thread->tracing || detail.callers || detail.threads || label_variable) {
        return context_detailed(thread);
    }
    Context *context = context_plain(*current_frame_slot(thread));
    if (!timeline.step && !ledger.observer && !ledger.interrupted.block && !tables_exhausted) {
        gate.quick_thread = thread;
    }
    return context;
}

static COLD Context *
context_of_frame(Frame *frame)
{
    if (UNLIKELY(tables_exhausted)) {
        return context_in_general();
    }
    return context_plain(frame);
}

HOT bool
gate_is_open(void)
{
    return LIKELY(under_one_gil() && *gate.running == gate.quick_thread && !gate.quick_thread->tracing);
}

HOT Context *
context_quickly(void)
{
    Frame *frame = *current_frame_slot(gate.quick_thread);
    if (LIKELY(frame)) {
        const _Py_CODEUNIT *instruction = frame_instruction(frame);
        Spot *spot = spot_for(instruction);
        if (LIKELY(spot->instruction == instruction && spot->context)) {
            return spot->context;
        }
    }
    return context_of_frame(frame);
}

/* NULL if the allocation is not the program's. Leaves nothing pending. */
HOT Context *
context_of_request(void)
{
    if (UNLIKELY(!gate_is_open())) {
        Context *context = context_in_general();
        if (context && dict_keys_await_reuse(gate.interp)) {
            freelists_drain();
        }
        return context;
    }
    Context *context = context_quickly();
    if (UNLIKELY(dict_keys_await_reuse(gate.interp))) {
        freelists_drain();
    }
    settle_pending();
    return context;
}

HOT void
observe(Context *context, int64_t bytes)
{
    if (UNLIKELY(ledger.observer)) {
        ledger.observer(context, bytes, 0);
    }
}

/* ---- Events ---- */

HOT void
note_object(void *block, size_t size, Context *context)
{
    if (UNLIKELY(!context)) {
        /* The profiler's own imports make types too, and a weak reference announces each. */
        if (size != sizeof(PyGC_Head) + sizeof(PyWeakReference) || !is_counting()) {
            return;
        }
    }
    else {
        observe(context, size);
    }
    erase_type_words(block, size);
    ledger.pending = (Pending){block, size, context};
}

HOT void
note_buffer(void *block, size_t size, Context *context)
{
    if (LIKELY(context && block)) {
        observe(context, size);
        enter_block(block, untyped_row(context, BUFFER), size);
    }
}

static COLD void
release_record(const void *block, Record *record)
{
    if (block == ledger.last_bytearray) {
        ledger.last_bytearray = NULL;
    }
    if (record->type && type_forget(record->type)) {
        ledger_forget_guesses();
    }
    free(record);
}

/* Returns the row that the block was live in. */
HOT RowId
leave_block(void *block)
{
    Entry *slot = block_find(block);
    if (!slot) {
        return NO_ROW;
    }
    Removed removed = block_remove(block, slot);
    row_hold(removed.row, -1, -(int64_t)removed.size);
    rows.live_bytes -= removed.size;
    if (UNLIKELY(removed.record)) {
        release_record(block, removed.record);
    }
    return removed.row;
}

static COLD void
note_free_in_general(void *block)
{
    if (!is_counting()) {
        return;
    }
    if (block == ledger.interrupted.block) {
        settle_interrupted();
    }
    RowId row = leave_block(block);
    if (collector.inside && attached_thread() == collector.inside) {
        ROW(row)->collected++;
    }
}

HOT void
note_free(void *block)
{
    if (UNLIKELY(!under_one_gil() || !gate.quick_frees)) {
        note_free_in_general(block);
        return;
    }
    /* A temporary dies before the next event, and need never enter the index. */
    if (block == ledger.pending.block && rows.live_bytes + (int64_t)ledger.pending.size < rows.next_peak) {
        RowId row = guess_pending();
        if (LIKELY(row)) {
            ledger.pending.block = NULL;
            row_charge(row, 1, ledger.pending.size);
            return;
        }
    }
    settle_pending();
    if (COLLECTS_INSIDE_ALLOCATION && UNLIKELY(block == ledger.interrupted.block)) {
        settle_interrupted();
    }
    leave_block(block);
}

/* Whether a probe may yet move this context's growth to the object under construction. */
static bool
builds_objects(const Context *context)
{
    int opcode = context->key.site->opcode;
    return context->makes_objects ? opcode != BINARY_OP
                                  : opcode == LIST_APPEND || opcode == LIST_EXTEND;
}

static void
note_resize(void *old_block, void *block, size_t size, Context *context)
{
    if (!context) {
        note_free(old_block);
        return;
    }
    if (old_block == ledger.interrupted.block) { /* its old memory can no longer be read */
        Pending pending = ledger.interrupted;
        ledger.interrupted.block = NULL;
        note_buffer(old_block, pending.size, pending.context);
    }
    Entry *slot = block_find(old_block);
    Removed old = slot ? block_remove(old_block, slot) : (Removed){NO_ROW, 0, NULL};
    if (!slot) {
        ledger.unknown_resizes++;
        ledger.unknown_resize_bytes += size;
    }
    int64_t change = (int64_t)size - (int64_t)old.size;
    Kind kind = ROW(old.row)->kind;
    bool is_open = old.row >= rows.first_open;
    bool has_history = old.record && old.record->charge_count;
    bool unfinished_object = is_open && kind == IMPLICIT && ROW(old.row)->context == context;
    bool keeps_history = is_open && builds_objects(context) && (has_history || kind == BUFFER || unfinished_object);

    if (unfinished_object && change < 0 && !has_history) {
        /* Built too large, then trimmed: the rest was scratch space, not part of the object. */
        row_charge(old.row, 0, change);
        row_charge(untyped_row(context, BUFFER), 1, -change);
        keeps_history = false;
    }
    RowId growth = untyped_row(context, GROWTH);
    if (change > 0) {
        row_charge(growth, 1, change);
        observe(context, change);
    }
    RowId row = unfinished_object ? old.row : growth;
    row_hold(old.row, -1, -(int64_t)old.size);
    row_hold(row, 1, size);
    if (keeps_history) {
        if (!has_history) {
            old.record = record_add_charge(old.record, (Charge){old.row, 1, old.size});
        }
        if (change > 0) {
            old.record = record_add_charge(old.record, (Charge){growth, 1, change});
        }
        block_add_with_record(block, row, size, old.record);
    }
    else {
        free(old.record);
        block_add(block, row, size);
    }
    heap_grew(change);
}

void
ledger_uncharge(void *block)
{
    if (block == ledger.interrupted.block) {
        ledger.interrupted.block = NULL;
        return;
    }
    Entry *slot = block_find(block);
    if (slot) {
        Row *row = ROW(entry_row(*slot));
        int64_t size = block_size(block, *slot);
        row_charge(entry_row(*slot), -1, -size);
        if (ledger.observer) {
            ledger.observer(row->context, -size, -(row->kind == IMPLICIT));
        }
        leave_block(block);
    }
}

void
ledger_note_buffer(void *block, size_t size)
{
    note_buffer(block, size, context_of_request());
}

void
ledger_note_resize(void *old_block, void *block, size_t size)
{
    note_resize(old_block, block, size, context_of_request());
}

void
ledger_note_free(void *block)
{
    note_free(block);
}

/* ---- The hooks ---- */

/* Some allocators align smaller blocks to 8 bytes, which the index cannot tell apart. */
HOT size_t
padded(size_t size)
{
    return Py_MAX(size, SMALLEST_BLOCK);
}

HOT void *
allocate_zeroed(PyMemAllocatorEx *under, size_t count, size_t size)
{
    return count * size < SMALLEST_BLOCK ? under->calloc(under->ctx, 1, SMALLEST_BLOCK)
                                         : under->calloc(under->ctx, count, size);
}

static void *
object_malloc(void *Py_UNUSED(state), size_t size)
{
    Context *context = context_of_request();
    void *block = object_allocator.malloc(object_allocator.ctx, padded(size));
    if (LIKELY(block)) {
        note_object(block, size, context);
    }
    return block;
}

static void *
object_calloc(void *Py_UNUSED(state), size_t count, size_t size)
{
    Context *context = context_of_request();
    void *block = allocate_zeroed(&object_allocator, count, size);
    if (block) {
        note_object(block, count * size, context);
    }
    return block;
}

static void *
memory_malloc(void *Py_UNUSED(state), size_t size)
{
    Context *context = context_of_request();
    void *block = memory_allocator.malloc(memory_allocator.ctx, padded(size));
    note_buffer(block, size, context);
    return block;
}

static void *
memory_calloc(void *Py_UNUSED(state), size_t count, size_t size)
{
    Context *context = context_of_request();
    void *block = allocate_zeroed(&memory_allocator, count, size);
    note_buffer(block, count * size, context);
    return block;
}

static void *
reallocate(PyMemAllocatorEx *under, void *old_block, size_t size)
{
    Context *context = context_of_request();
    void *block = under->realloc(under->ctx, old_block, padded(size));
    if (!old_block) {
        note_buffer(block, size, context);
    }
    else if (block) {
        note_resize(old_block, block, size, context);
    }
    return block;
}

static void *
object_realloc(void *Py_UNUSED(state), void *block, size_t size)
{
    return reallocate(&object_allocator, block, size);
}

static void *
memory_realloc(void *Py_UNUSED(state), void *block, size_t size)
{
    return reallocate(&memory_allocator, block, size);
}

static void
object_free(void *Py_UNUSED(state), void *block)
{
    if (LIKELY(block)) {
        note_free(block);
        object_allocator.free(object_allocator.ctx, block);
    }
}

static void
memory_free(void *Py_UNUSED(state), void *block)
{
    if (LIKELY(block)) {
        note_free(block);
        memory_allocator.free(memory_allocator.ctx, block);
    }
}

const PyMemAllocatorEx object_hooks = {NULL, object_malloc, object_calloc, object_realloc, object_free};
const PyMemAllocatorEx memory_hooks = {NULL, memory_malloc, memory_calloc, memory_realloc, memory_free};
