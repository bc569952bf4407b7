/* Each hook first tries a path that makes no call, and so saves no registers. Whatever is unusual
 * goes, with nothing changed yet, to a slower function. */
#include "allocators.h"
#include "freelists.h"
#include "pending.h"
#include "spares.h"

PyMemAllocatorEx object_allocator, memory_allocator;

/* ---- Who is asking ---- */

HOT bool
gate_is_open(void)
{
    return LIKELY(under_one_gil() && *gate.running == gate.quick_thread && !gate.quick_thread->tracing &&
                  !dict_keys_await_reuse(gate.interp));
}

/* NULL unless the frames alone decide the context. */
HOT Frame *
quick_frame(void)
{
    return gate_is_open() ? *current_frame_slot(gate.quick_thread) : NULL;
}

/* Leaves nothing of the program's pending. */
HOT Context *
context_of_request(void)
{
    if (gate_is_open()) {
        settle_pending();
    }
    Frame *frame = quick_frame();
    if (!frame || UNLIKELY(tables_exhausted)) {
        return ledger_context();
    }
    Context *context = context_at(frame);
    context = context ? context : context_of_caller(frame);
    return context ? context : context_of_thread(gate.quick_thread);
}

/* ---- Objects ---- */

static OUTLINED void *
fresh_object(const Guess *guess, size_t size)
{
    void *block = object_allocator.malloc(object_allocator.ctx, padded(size));
    return block ? make_pending(block, slot_reserve(block), guess, size) : NULL;
}

HOT void *
guessed_object(const Guess *guess, size_t size)
{
    Spare spare = spare_take(size);
    return LIKELY(spare.block) ? make_pending(spare.block, spare.slot, guess, size)
                               : fresh_object(guess, size);
}

static void *
unguessed_object(size_t size, const Context *context)
{
    Spare spare = context && is_small(size) ? spare_take(size) : (Spare){0};
    if (!spare.block) {
        return object_allocator.malloc(object_allocator.ctx, padded(size));
    }
    *spare.slot = 0;
    return spare.block;
}

static OUTLINED void *
object_malloc_in_general(size_t size)
{
    Context *context = context_of_request();
    if (UNLIKELY(!context || ledger.observer)) {
        return ledger_note_object(unguessed_object(size, context), size, context);
    }
    Frame *frame = quick_frame();
    const void *instruction = frame ? frame_instruction(frame) : NULL;
    const void *place = frame && context_at(frame) ? instruction : context;
    GuessPair *pair =
        place == context ? guesses_in(context, instruction, size) : guesses_at(instruction, size);
    const Guess *guess = guess_in(pair, place, size);
    if (LIKELY(guess)) {
        return guessed_object(guess, size);
    }
    if (place != context) {
        code_of(frame)->guess_zones |= zone_of(pair);
    }
    void *block = unguessed_object(size, context);
    if (block) {
        make_pending_unguessed(block, size, context, place, pair);
    }
    return block;
}

HOT const Guess *
guess_by_context(const Context *context, const Frame *frame, size_t size)
{
    return guess_in(guesses_in(context, frame_instruction(frame), size), context, size);
}

static OUTLINED void *
object_malloc_in_detail(size_t size, const Frame *frame)
{
    bool is_ready = !tables_exhausted && settle_pending_quickly();
    const Guess *guess =
        is_ready ? guess_by_context(context_detailed(gate.quick_thread, NULL), frame, size) : NULL;
    return LIKELY(guess) ? guessed_object(guess, size) : object_malloc_in_general(size);
}

static OUTLINED void *
object_malloc_for_caller(size_t size, const Frame *frame)
{
    Context *context = context_of_caller(frame);
    const Guess *guess = context ? guess_by_context(context, frame, size) : NULL;
    return LIKELY(guess && settle_pending_quickly()) ? guessed_object(guess, size)
                                                     : object_malloc_in_general(size);
}

static void *
object_malloc(void *Py_UNUSED(state), size_t size)
{
    Frame *frame = quick_frame();
    if (UNLIKELY(!frame)) {
        return object_malloc_in_general(size);
    }
    const Guess *guess = guess_in(guesses_at(frame_instruction(frame), size), frame_instruction(frame), size);
    if (!guess) {
        return detail.any ? object_malloc_in_detail(size, frame) : object_malloc_for_caller(size, frame);
    }
    return LIKELY(settle_pending_quickly()) ? guessed_object(guess, size) : object_malloc_in_general(size);
}

/* ---- Buffers ---- */

static OUTLINED void *
fresh_buffer(size_t size, RowId row)
{
    void *block = memory_allocator.malloc(memory_allocator.ctx, padded(size));
    if (block) {
        enter_block(block, row, size);
    }
    return block;
}

/* Nothing is pending. */
HOT void *
buffer_in_row(RowId row, size_t size)
{
    if (!heap_has_room(size)) {
        return fresh_buffer(size, row);
    }
    Spare spare = LIKELY(is_small(size)) ? spare_take(size) : spare_take_large(size);
    if (UNLIKELY(!spare.block)) {
        return fresh_buffer(size, row);
    }
    heap_take_room(size);
    *spare.slot += filling_for(row, Py_MIN(size, HAS_RECORD));
    row_enter(row, size);
    return spare.block;
}

static OUTLINED void *
memory_malloc_in_general(size_t size)
{
    Context *context = context_of_request();
    if (LIKELY(context && !ledger.observer)) {
        return buffer_in_row(untyped_row(context, BUFFER), size);
    }
    void *block = memory_allocator.malloc(memory_allocator.ctx, padded(size));
    ledger_note_buffer(block, size, context);
    return block;
}

HOT void *
buffer_in(const Context *context, size_t size)
{
    bool is_ready = context->buffer >= rows.first_open && settle_pending_quickly();
    return LIKELY(is_ready) ? buffer_in_row(context->buffer, size) : memory_malloc_in_general(size);
}

static OUTLINED void *
memory_malloc_for_caller(size_t size, const Frame *frame)
{
    Context *context = context_of_caller(frame);
    return LIKELY(context) ? buffer_in(context, size) : memory_malloc_in_general(size);
}

static void *
memory_malloc(void *Py_UNUSED(state), size_t size)
{
    Frame *frame = quick_frame();
    if (UNLIKELY(!frame)) {
        return memory_malloc_in_general(size);
    }
    Context *context = context_at(frame);
    return context ? buffer_in(context, size) : memory_malloc_for_caller(size, frame);
}

/* ---- Zeroed and resized blocks ---- */

HOT void *
allocate_zeroed(PyMemAllocatorEx *under, size_t count, size_t size)
{
    return under->calloc(under->ctx, 1, padded(count * size)); /* Python has checked the product */
}

static void *
object_calloc(void *Py_UNUSED(state), size_t count, size_t size)
{
    Context *context = context_of_request();
    return ledger_note_object(allocate_zeroed(&object_allocator, count, size), count * size, context);
}

static void *
memory_calloc(void *state, size_t count, size_t size)
{
    if (spares.kept && is_small(count * size)) {
        void *block = memory_malloc(state, count * size);
        return block ? memset(block, 0, count * size) : NULL;
    }
    Context *context = context_of_request();
    void *block = allocate_zeroed(&memory_allocator, count, size);
    ledger_note_buffer(block, count * size, context);
    return block;
}

static OUTLINED void *
reallocate(PyMemAllocatorEx *under, void *old_block, size_t size)
{
    Context *context = context_of_request();
    void *block = under->realloc(under->ctx, old_block, padded(size));
    ledger_note_resize(old_block, block, size, context);
    return block;
}

/* Spares are kept only while both domains have the same allocator underneath. */
static void *
object_realloc(void *state, void *block, size_t size)
{
    return !block && spares.kept ? memory_malloc(state, size) : reallocate(&object_allocator, block, size);
}

static void *
memory_realloc(void *state, void *block, size_t size)
{
    return !block && spares.kept ? memory_malloc(state, size) : reallocate(&memory_allocator, block, size);
}

/* ---- Frees ---- */

static OUTLINED void
free_in_general(PyMemAllocatorEx *under, void *block)
{
    if (block) {
        ledger_note_free(block);
        under->free(under->ctx, block);
    }
}

HOT void
keep_or_free(PyMemAllocatorEx *under, Spare spare, size_t size)
{
    if (!spare_keep(spare, size)) {
        *spare.slot = 0;
        under->free(under->ctx, spare.block);
    }
}

/* The slot is the block's own, and nothing is pending. */
HOT void
leave_quickly(Entry *slot, size_t size)
{
    Entry entry = *slot;
    *slot = (entry & 1) | RESERVED_ENTRY;
    row_hold(entry_row(entry), -1, -(int64_t)size);
    heap_shrank(size);
}

static OUTLINED void
free_with_search(PyMemAllocatorEx *under, void *block)
{
    settle_pending();
    if (!block || !gate.quick_frees) {
        return free_in_general(under, block);
    }
    Entry *slot = block_find(block);
    if (!slot) {
        return under->free(under->ctx, block);
    }
    size_t size = entry_size(*slot);
    if (is_small(size)) {
        leave_quickly(slot, size);
        return keep_or_free(under, (Spare){block, slot}, size);
    }
    Record *record = spares.kept ? record_of(block) : NULL;
    if (!record || record->type || record->charge_count || record->size < HAS_RECORD ||
        record->size > MAX_LARGE_SPARE) {
        return free_in_general(under, block);
    }
    leave_quickly(slot, record->size);
    spares_keep_large(under, (Spare){block, slot}, record->size);
}

HOT void
release(PyMemAllocatorEx *under, void *block)
{
    if (UNLIKELY(!under_one_gil() || !gate.quick_frees)) {
        return free_in_general(under, block);
    }
    /* A temporary dies before the next event, and need never enter the index. */
    if (ledger.pending.block && block == ledger.pending.block) {
        const Guess *guess = guess_that_holds(ledger.pending.guess, block);
        if (UNLIKELY(!guess || !heap_has_room(guess->size))) {
            return free_with_search(under, block);
        }
        size_t size = guess->size;
        ledger.pending.block = NULL;
        row_charge(guess->row, 1, size);
        return keep_or_free(under, (Spare){block, ledger.pending.slot}, size);
    }
    if (UNLIKELY(!settle_pending_quickly())) {
        return free_with_search(under, block);
    }
    Entry *slot = cached_slot(block);
    if (UNLIKELY(!slot || !is_small(entry_size(*slot)) || !entry_is_for(*slot, block))) {
        return free_with_search(under, block);
    }
    size_t size = entry_size(*slot);
    leave_quickly(slot, size);
    keep_or_free(under, (Spare){block, slot}, size);
}

static void
object_free(void *Py_UNUSED(state), void *block)
{
    release(&object_allocator, block);
}

static void
memory_free(void *Py_UNUSED(state), void *block)
{
    release(&memory_allocator, block);
}

const PyMemAllocatorEx object_hooks = {NULL, object_malloc, object_calloc, object_realloc, object_free};
const PyMemAllocatorEx memory_hooks = {NULL, memory_malloc, memory_calloc, memory_realloc, memory_free};
