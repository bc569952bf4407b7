/* Each hook first tries a fast path, which makes no call except a final tail call, and so has no registers to
 * save. In any unusual case the hook, having changed nothing yet, hands the event to a function whose name
 * ends in _general and which is right for every case. */
#include "hooks/allocators.h"
#include "attribution/callers.h"
#include "ledger/invariants.h"
#include "native/lock.h"
#include "native/traced_blocks.h"
#include "ledger/pending.h"
#include "ledger/reuse_cache.h"
#include "ledger/samples.h"
#include "ledger/series_recorder.h"
#include "cpython/freelists.h"
#include "ledger/events.h"
#include "platform/malloc_heaps.h"

PyMemAllocatorEx object_allocator, memory_allocator;
bool hooks_were_displaced;

/* Called at the start of each event. The invariants are not checked once the hooks have missed events, since
 * the counts cannot add up then. */
HOT void
check_at_intervals(void)
{
    if (IS_CHECKED && holds_main_gil() && !hooks_were_displaced) {
        invariants_count_event();
    }
}

/* ---- Finding the context of a request ---- */

HOT bool
fast_path_is_open(void)
{
    return LIKELY(under_one_gil() && *PEEK(fast_path.running_thread) == fast_path.thread &&
                  !fast_path.thread->tracing && fast_path.thread->context_ver == fast_path.context_version &&
                  !dict_keys_await_reuse(interpreter.main));
}

/* The running frame, or NULL if the fast path is closed. */
HOT Frame *
fast_path_frame(void)
{
    ASSERT(!fast_path_is_open() || (ledger.on && fast_path.thread == attached_thread()));
    ASSERT(!fast_path_is_open() || (!thread_activity.own_work && !thread_activity.own_stacks));
    ASSERT(!fast_path_is_open() || !ledger.observer);
    return fast_path_is_open() ? *current_frame_slot(fast_path.thread) : NULL;
}

/* Like ledger_context(), and likewise commits the pending block, but tries the caches first. */
HOT Context *
context_of_request(void)
{
    if (fast_path_is_open()) {
        commit_pending();
    }
    Frame *frame = fast_path_frame();
    if (!frame || UNLIKELY(memory_exhausted)) {
        return ledger_context();
    }
    Context *context = context_at(frame);
    context = context ? context : context_of_caller(frame);
    if (context) {
        return context;
    }
    context = context_of_thread(fast_path.thread);
    return memory_exhausted ? NULL : context;
}

/* Whether each of the context's blocks needs attention that the fast paths do not give. */
HOT bool
is_watched(const Context *context)
{
    return ledger.observer || open_peak_watches || fast_path.disabled || context->blocks_to_trace;
}

HOT void *
traced_if_wanted(void *block, size_t size, Context *context)
{
    if (UNLIKELY(context && context->blocks_to_trace) && block) {
        trace_block(block, size, context, THIS_CALL);
    }
    return block;
}

/* ---- Objects ---- */

static OUTLINED void *
fresh_object(const Prediction *prediction, size_t size)
{
    void *block = object_allocator.malloc(object_allocator.ctx, padded(size));
    return block ? make_pending(block, slot_reserve(block), prediction, size) : NULL;
}

HOT void *
allocate_predicted(const Prediction *prediction, size_t size)
{
    FreedBlock freed = reuse_take(size);
    return LIKELY(freed.block) ? make_pending(freed.block, freed.slot, prediction, size)
                               : fresh_object(prediction, size);
}

static void *
allocate_unpredicted(size_t size, const Context *context)
{
    FreedBlock freed = context && is_small(size) ? reuse_take(size) : (FreedBlock){0};
    if (!freed.block) {
        return object_allocator.malloc(object_allocator.ctx, padded(size));
    }
    *freed.slot = 0;
    return freed.block;
}

/* Returns the requester that a fast path will look for next time. */
HOT Requester
requester_of(Frame *frame, const Context *context)
{
    Caller caller = {0};
    if (!frame || detail.is_exact) {
        return requester_by_context(context);
    }
    if (library_cache_find(frame)) {
        bool is_known = find_caller(frame, &caller, &(Text){0});
        return is_known ? requester_in_library(frame, caller) : requester_by_context(context);
    }
    return context_at(frame) ? requester_in_scope(frame) : requester_by_context(context);
}

static OUTLINED void *
object_malloc_general(size_t size)
{
    Context *context = context_of_request();
    if (UNLIKELY(!context || is_watched(context) || !passes_unsampled(context, size))) {
        void *block = ledger_note_object(allocate_unpredicted(size, context), size, context);
        return traced_if_wanted(block, size, context);
    }
    Frame *frame = fast_path_frame();
    const void *instruction = frame ? frame_instruction(frame) : NULL;
    Requester requester = requester_of(frame, context);
    PredictionPair *pair = requester.address == context ? predictions_in(context, instruction, size)
                                                        : predictions_at(requester, size);
    const Prediction *prediction = prediction_in(pair, requester, size);
    if (LIKELY(prediction)) {
        return allocate_predicted(prediction, size);
    }
    if (requester.address != context) {
        code_of(frame)->prediction_regions |= region_of(pair);
    }
    void *block = allocate_unpredicted(size, context);
    if (block) {
        make_pending_unpredicted(block, size, context, requester, pair);
    }
    return block;
}

HOT const Prediction *
prediction_by_context(const Context *context, const Frame *frame, size_t size)
{
    return prediction_in(predictions_in(context, frame_instruction(frame), size),
                         requester_by_context(context), size);
}

static OUTLINED void *
object_malloc_detailed(size_t size, const Frame *frame)
{
    bool is_ready = !memory_exhausted && commit_pending_fast();
    const Prediction *prediction =
        is_ready ? prediction_by_context(context_by_signature(fast_path.thread, frame), frame, size) : NULL;
    return LIKELY(prediction) ? allocate_predicted(prediction, size) : object_malloc_general(size);
}

static OUTLINED void *
object_malloc_for_caller(size_t size, Frame *frame)
{
    Context *context = context_of_caller(frame);
    const Prediction *prediction = context ? prediction_by_context(context, frame, size) : NULL;
    bool is_ready = prediction && commit_pending_fast() && passes_unsampled(context, size);
    return LIKELY(is_ready) ? allocate_predicted(prediction, size) : object_malloc_general(size);
}

HOT bool
is_ready_for(const Prediction *prediction, size_t size)
{
    return commit_pending_fast() &&
           (!detail.is_sampled || passes_unsampled(ROW(prediction->row)->context, size));
}

HOT void *
allocate_if_ready(const Prediction *prediction, size_t size)
{
    return LIKELY(prediction && is_ready_for(prediction, size)) ? allocate_predicted(prediction, size)
                                                                : object_malloc_general(size);
}

static OUTLINED void *
object_malloc_in_library(size_t size, Frame *frame)
{
    Caller caller = {0};
    if (UNLIKELY(!find_caller(frame, &caller, &(Text){0}))) {
        return object_malloc_general(size);
    }
    Requester requester = requester_in_library(frame, caller);
    const Prediction *prediction = prediction_in(predictions_at(requester, size), requester, size);
    ASSERT(!prediction || ROW(prediction->row)->context == context_of_thread(fast_path.thread));
    return allocate_if_ready(prediction, size);
}

static void *
object_malloc(void *Py_UNUSED(state), size_t size)
{
    check_at_intervals();
    Frame *frame = fast_path_frame();
    if (UNLIKELY(!frame || detail.is_exact)) {
        return frame ? object_malloc_detailed(size, frame) : object_malloc_general(size);
    }
    if (library_cache_find(frame)) {
        return object_malloc_in_library(size, frame);
    }
    Requester requester = requester_in_scope(frame);
    const Prediction *prediction = prediction_in(predictions_at(requester, size), requester, size);
    return LIKELY(prediction) ? allocate_if_ready(prediction, size) : object_malloc_for_caller(size, frame);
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

HOT void *
buffer_in_row(RowId row, size_t size)
{
    ASSERT(nothing_is_pending());
    if (!heap_has_room(size)) {
        return fresh_buffer(size, row);
    }
    FreedBlock freed = LIKELY(is_small(size)) ? reuse_take(size) : reuse_take_large(size);
    if (UNLIKELY(!freed.block)) {
        return fresh_buffer(size, row);
    }
    heap_take_room(size);
    *freed.slot += entry_delta_for(row, Py_MIN(size, HAS_RECORD));
    row_add_block(row, size);
    return freed.block;
}

static OUTLINED void *
memory_malloc_general(size_t size)
{
    Context *context = context_of_request();
    if (LIKELY(context && !is_watched(context) && passes_unsampled(context, size))) {
        return buffer_in_row(untyped_row(context, BUFFER), size);
    }
    void *block = memory_allocator.malloc(memory_allocator.ctx, padded(size));
    ledger_note_buffer(block, size, context);
    return traced_if_wanted(block, size, context);
}

HOT void *
buffer_in(Context *context, size_t size)
{
    bool is_ready = context->buffer >= rows.first_open && !context->blocks_to_trace &&
                    commit_pending_fast() && passes_unsampled(context, size);
    return LIKELY(is_ready) ? buffer_in_row(context->buffer, size) : memory_malloc_general(size);
}

static OUTLINED void *
memory_malloc_for_caller(size_t size, Frame *frame)
{
    Context *context = context_of_caller(frame);
    return LIKELY(context) ? buffer_in(context, size) : memory_malloc_general(size);
}

static OUTLINED void *
memory_malloc_unpredicted(size_t size, Frame *frame, Requester requester)
{
    Context *context = context_of_caller(frame);
    if (context && context->buffer >= rows.first_open && !context->blocks_to_trace && commit_pending_fast()) {
        PredictionPair *pair = predictions_at(requester, 0);
        code_of(frame)->prediction_regions |= region_of(pair);
        prediction_learn_buffer(pair, requester, context->buffer);
    }
    return context ? buffer_in(context, size) : memory_malloc_general(size);
}

static OUTLINED void *
memory_malloc_in_library(size_t size, Frame *frame)
{
    Caller caller = {0};
    if (UNLIKELY(!find_caller(frame, &caller, &(Text){0}))) {
        return memory_malloc_general(size);
    }
    Requester requester = requester_in_library(frame, caller);
    requester.circumstances |= FOR_BUFFERS;
    const Prediction *prediction = prediction_in(predictions_at(requester, 0), requester, 0);
    if (UNLIKELY(!prediction)) {
        return memory_malloc_unpredicted(size, frame, requester);
    }
    return LIKELY(is_ready_for(prediction, size)) ? buffer_in_row(prediction->row, size)
                                                  : memory_malloc_general(size);
}

static OUTLINED void *
memory_malloc_detailed(size_t size, const Frame *frame)
{
    bool is_ready = !memory_exhausted && commit_pending_fast();
    Context *context = is_ready ? context_by_signature(fast_path.thread, frame) : NULL;
    return LIKELY(context && !memory_exhausted) ? buffer_in(context, size) : memory_malloc_general(size);
}

static void *
memory_malloc(void *Py_UNUSED(state), size_t size)
{
    check_at_intervals();
    Frame *frame = fast_path_frame();
    if (UNLIKELY(!frame || detail.is_exact)) {
        return frame ? memory_malloc_detailed(size, frame) : memory_malloc_general(size);
    }
    if (library_cache_find(frame)) {
        return memory_malloc_in_library(size, frame);
    }
    Context *context = context_at(frame);
    return context ? buffer_in(context, size) : memory_malloc_for_caller(size, frame);
}

/* ---- Zeroed and resized blocks ---- */

HOT void *
allocate_zeroed(PyMemAllocatorEx *underlying, size_t count, size_t size)
{
    return underlying->calloc(underlying->ctx, 1, padded(count * size)); /* Python has checked the product */
}

static void *
object_calloc(void *Py_UNUSED(state), size_t count, size_t size)
{
    Context *context = context_of_request();
    void *block = ledger_note_object(allocate_zeroed(&object_allocator, count, size), count * size, context);
    return traced_if_wanted(block, count * size, context);
}

static void *
memory_calloc(void *state, size_t count, size_t size)
{
    if (reuse_cache.enabled && is_small(count * size)) {
        void *block = memory_malloc(state, count * size);
        return block ? memset(block, 0, count * size) : NULL;
    }
    Context *context = context_of_request();
    void *block = allocate_zeroed(&memory_allocator, count, size);
    ledger_note_buffer(block, count * size, context);
    return traced_if_wanted(block, count * size, context);
}

static OUTLINED void *
reallocate(PyMemAllocatorEx *underlying, void *old_block, size_t size)
{
    check_at_intervals();
    Context *context = context_of_request();
    void *block = underlying->realloc(underlying->ctx, old_block, padded(size));
    ledger_note_resize(old_block, block, size, context);
    return traced_if_wanted(block, size, context);
}

/* Reallocating NULL allocates a buffer. The reuse cache is enabled only while both domains have the same
 * underlying allocator, so the memory domain's hook can then serve either domain. */
static void *
object_realloc(void *state, void *block, size_t size)
{
    return !block && reuse_cache.enabled ? memory_malloc(state, size)
                                         : reallocate(&object_allocator, block, size);
}

static void *
memory_realloc(void *state, void *block, size_t size)
{
    return !block && reuse_cache.enabled ? memory_malloc(state, size)
                                         : reallocate(&memory_allocator, block, size);
}

/* ---- Frees ---- */

static OUTLINED void
free_general(PyMemAllocatorEx *underlying, void *block)
{
    if (block) {
        ledger_note_free(block);
        if (holds_main_gil() && ledger.on && !memory_exhausted) {
            reuse_follow_heap(underlying);
        }
        underlying->free(underlying->ctx, block);
    }
}

HOT void
keep_or_free(PyMemAllocatorEx *underlying, FreedBlock freed, size_t size)
{
    if (!reuse_keep(freed, size)) {
        reuse_pass_on(underlying, freed);
    }
}

/* Takes a block out of its row, and leaves its slot reserved. */
HOT void
leave_fast(Entry *slot, size_t size)
{
    ASSERT(!ledger.pending.block && entry_row(*slot) != NO_ROW);
    ASSERT(!ledger.collecting_thread && !timeline_needs_clock());
    Entry entry = *slot;
    *slot = (entry & 1) | RESERVED_ENTRY;
    row_add_live(entry_row(entry), -1, -(int64_t)size);
    heap_shrank(size);
}

static OUTLINED void
free_with_search(PyMemAllocatorEx *underlying, void *block)
{
    commit_pending();
    if (!block || !PEEK(fast_path.frees)) {
        return free_general(underlying, block);
    }
    Entry *slot = block_find(block);
    if (!slot) {
        return underlying->free(underlying->ctx, block);
    }
    size_t size = entry_size(*slot);
    if (is_small(size)) {
        leave_fast(slot, size);
        return keep_or_free(underlying, (FreedBlock){block, slot}, size);
    }
    Record *record = reuse_cache.enabled ? record_of(block) : NULL;
    if (!record || record->type || record->charge_count || record->is_sampled || record->size < HAS_RECORD ||
        record->size > MAX_LARGE_REUSE || may_be_mapping((uintptr_t)block)) {
        return free_general(underlying, block);
    }
    leave_fast(slot, record->size);
    reuse_keep_large(underlying, (FreedBlock){block, slot}, record->size);
}

HOT void
release(PyMemAllocatorEx *underlying, void *block)
{
    check_at_intervals();
    if (UNLIKELY(!under_one_gil() || !PEEK(fast_path.frees))) {
        return free_general(underlying, block);
    }
    /* An object that is freed while still pending is counted, but never enters the index. */
    if (ledger.pending.block && block == ledger.pending.block) {
        const Prediction *prediction = matching_prediction(ledger.pending.prediction, block);
        if (UNLIKELY(!prediction || !heap_has_room(prediction->size))) {
            return free_with_search(underlying, block);
        }
        size_t size = prediction->size;
        ledger.pending.block = NULL;
        row_charge(prediction->row, 1, size);
        return keep_or_free(underlying, (FreedBlock){block, ledger.pending.slot}, size);
    }
    if (UNLIKELY(!commit_pending_fast())) {
        return free_with_search(underlying, block);
    }
    Entry *slot = cached_slot(block);
    if (UNLIKELY(!slot || !is_small(entry_size(*slot)) || !entry_is_for(*slot, block))) {
        return free_with_search(underlying, block);
    }
    size_t size = entry_size(*slot);
    leave_fast(slot, size);
    keep_or_free(underlying, (FreedBlock){block, slot}, size);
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

void
object_hook_free(void *block)
{
    object_free(NULL, block);
}

/* ---- The tables of hooks ---- */

#ifdef APROF_CHECKED
/* In a checking build, each hook is wrapped to assert that no other hook is running, since hooks must not
 * call Python's allocators. */
#define CHECKED(hook, Result, parameters, ...)       \
    static Result checked_##hook parameters          \
    {                                                \
        ASSERT(!is_in_hook && !native_thread.depth); \
        MARK_AS_HOOK();                              \
        return hook(__VA_ARGS__);                    \
    }
#define DEFINE_CHECKED(domain)                                                                     \
    CHECKED(domain##_malloc, void *, (void *state, size_t size), state, size)                      \
    CHECKED(domain##_calloc, void *, (void *state, size_t count, size_t size), state, count, size) \
    CHECKED(domain##_realloc, void *, (void *state, void *block, size_t size), state, block, size) \
    CHECKED(domain##_free, void, (void *state, void *block), state, block)
DEFINE_CHECKED(object)
DEFINE_CHECKED(memory)
#define HOOKS(domain)                                                                        \
    {NULL, checked_##domain##_malloc, checked_##domain##_calloc, checked_##domain##_realloc, \
     checked_##domain##_free}
#else
#define HOOKS(domain) {NULL, domain##_malloc, domain##_calloc, domain##_realloc, domain##_free}
#endif

const PyMemAllocatorEx object_hooks = HOOKS(object), memory_hooks = HOOKS(memory);
