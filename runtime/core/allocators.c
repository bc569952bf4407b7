/* Each hook first tries a path that makes no call, and so saves no registers. Whatever is unusual
 * goes, with nothing changed yet, to a general function. */
#include "allocators.h"
#include "freelists.h"
#include "pending.h"

enum { SIZE_CLASSES = 32, SPARES_PER_CLASS = 63 };

PyMemAllocatorEx object_allocator, memory_allocator;

static struct Spares {
    size_t count;
    void *blocks[SPARES_PER_CLASS];
} spares[SIZE_CLASSES];
static size_t spare_limit;

void
spares_begin(bool keep)
{
    spare_limit = keep ? SPARES_PER_CLASS : 0;
}

void
spares_release(void)
{
    for (struct Spares *kept = spares; kept < spares + SIZE_CLASSES; kept++) {
        while (kept->count) {
            object_allocator.free(object_allocator.ctx, kept->blocks[--kept->count]);
        }
    }
}

/* Sizes from 1 up, rounded as pymalloc rounds them. */
HOT struct Spares *
spares_for(size_t size)
{
    return &spares[(size - 1) / SMALLEST_BLOCK];
}

HOT bool
is_small(size_t size)
{
    return size - 1 < HAS_RECORD - 1;
}

/* A spare must fill its size class, and a large block that shrinks stays with libc at the exact
 * size asked for. Some allocators align tiny blocks to 8 bytes, which the index cannot tell apart. */
HOT size_t
padded(size_t size)
{
    return spare_limit && is_small(size) ? _Py_SIZE_ROUND_UP(size, SMALLEST_BLOCK) : Py_MAX(size, SMALLEST_BLOCK);
}

HOT bool
gate_is_open(void)
{
    return LIKELY(under_one_gil() && *gate.running == gate.quick_thread && !gate.quick_thread->tracing &&
                  !dict_keys_await_reuse(gate.interp));
}

HOT Context *
cached_context(void)
{
    Frame *frame = *current_frame_slot(gate.quick_thread);
    const _Py_CODEUNIT *instruction = LIKELY(frame) ? frame_instruction(frame) : NULL;
    Spot *spot = spot_for(instruction);
    return LIKELY(spot->instruction == instruction) ? spot->context : NULL;
}

/* Leaves nothing pending. */
HOT Context *
context_of_request(void)
{
    if (!gate_is_open() || UNLIKELY(tables_exhausted)) {
        return ledger_context();
    }
    Context *context = cached_context();
    context = context ? context : context_of_thread(gate.quick_thread);
    settle_pending();
    return context;
}

HOT void *
allocate(PyMemAllocatorEx *under, size_t size, const Context *context)
{
    bool has_spare = context && is_small(size) && spares_for(size)->count;
    return has_spare ? spares_for(size)->blocks[--spares_for(size)->count] : under->malloc(under->ctx, padded(size));
}

HOT void *
noted_object(void *block, size_t size, Context *context)
{
    if (LIKELY(block && context && !ledger.observer)) {
        make_pending(block, size, context);
    }
    else if (block) {
        ledger_note_object(block, size, context);
    }
    return block;
}

static OUTLINED void *
object_malloc_in_general(size_t size)
{
    Context *context = context_of_request();
    return noted_object(allocate(&object_allocator, size, context), size, context);
}

static OUTLINED void *
object_malloc_afresh(size_t size, Context *context)
{
    return noted_object(object_allocator.malloc(object_allocator.ctx, padded(size)), size, context);
}

static void *
object_malloc(void *Py_UNUSED(state), size_t size)
{
    Context *context = gate_is_open() && is_small(size) ? cached_context() : NULL;
    if (UNLIKELY(!context || !settle_pending_quickly())) {
        return object_malloc_in_general(size);
    }
    struct Spares *kept = spares_for(size);
    if (UNLIKELY(!kept->count)) {
        return object_malloc_afresh(size, context);
    }
    void *block = kept->blocks[--kept->count];
    make_pending(block, size, context);
    return block;
}

static OUTLINED void *
memory_malloc_in_general(size_t size)
{
    Context *context = context_of_request();
    void *block = allocate(&memory_allocator, size, context);
    ledger_note_buffer(block, size, context);
    return block;
}

static void *
memory_malloc(void *Py_UNUSED(state), size_t size)
{
    Context *context = gate_is_open() && is_small(size) ? cached_context() : NULL;
    if (LIKELY(context && context->buffer >= rows.first_open && settle_pending_quickly())) {
        struct Spares *kept = spares_for(size);
        if (LIKELY(kept->count && enter_block_quickly(kept->blocks[kept->count - 1], context->buffer, size))) {
            return kept->blocks[--kept->count];
        }
    }
    return memory_malloc_in_general(size);
}

HOT void *
allocate_zeroed(PyMemAllocatorEx *under, size_t count, size_t size)
{
    return under->calloc(under->ctx, 1, padded(count * size)); /* Python has checked the product */
}

static void *
object_calloc(void *Py_UNUSED(state), size_t count, size_t size)
{
    Context *context = context_of_request();
    return noted_object(allocate_zeroed(&object_allocator, count, size), count * size, context);
}

static void *
memory_calloc(void *state, size_t count, size_t size)
{
    if (gate_is_open() && spare_limit && is_small(count * size)) {
        void *block = memory_malloc(state, count * size);
        return block ? memset(block, 0, count * size) : NULL;
    }
    Context *context = context_of_request();
    void *block = allocate_zeroed(&memory_allocator, count, size);
    ledger_note_buffer(block, count * size, context);
    return block;
}

static void *
reallocate(PyMemAllocatorEx *under, void *old_block, size_t size)
{
    Context *context = context_of_request();
    void *block = under->realloc(under->ctx, old_block, padded(size));
    ledger_note_resize(old_block, block, size, context);
    return block;
}

static void *
object_realloc(void *Py_UNUSED(state), void *block, size_t size)
{
    return reallocate(&object_allocator, block, size);
}

static void *
memory_realloc(void *state, void *block, size_t size)
{
    return !block && spare_limit ? memory_malloc(state, size) : reallocate(&memory_allocator, block, size);
}

static OUTLINED void
free_in_general(PyMemAllocatorEx *under, void *block)
{
    if (block) {
        ledger_note_free(block);
        under->free(under->ctx, block);
    }
}

HOT void
release(PyMemAllocatorEx *under, void *block)
{
    if (UNLIKELY(!under_one_gil() || !gate.quick_frees || !block)) {
        return free_in_general(under, block);
    }
    size_t size = ledger.pending.size;
    /* A temporary dies before the next event, and need never enter the index. */
    if (block == ledger.pending.block && pending_is_as_guessed() && rows.live_bytes + (int64_t)size < rows.next_peak) {
        ledger.pending.block = NULL;
        row_charge(ledger.pending.guess->row, 1, size);
    }
    else {
        Entry *slot = settle_pending_quickly() ? cached_slot(block) : NULL;
        Entry entry = slot ? *slot : 0;
        size = entry_size(entry);
        if (UNLIKELY(!is_small(size) || (entry & 1) != half_of(block))) {
            return free_in_general(under, block);
        }
        *slot = 0;
        row_hold(entry_row(entry), -1, -(int64_t)size);
        rows.live_bytes -= size;
    }
    struct Spares *kept = spares_for(size);
    if (UNLIKELY(kept->count >= spare_limit)) {
        return under->free(under->ctx, block);
    }
    kept->blocks[kept->count++] = block;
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
