#include "ledger/events.h"
#include "attribution/collection_delay.h"
#include "ledger/pending.h"
#include "ledger/samples.h"
#include "ledger/series_recorder.h"
#include "cpython/freelists.h"
#include "platform/clock.h"
#include "platform/malloc_heaps.h"

void
ledger_catch_up(void)
{
    bool is_due =
        PEEK(fast_path.is_interrupted) || (ledger.catch_up_at && coarse_monotonic_ns() >= ledger.catch_up_at);
    /* Not during the core's own work, which may be allocating in the middle of a loop over the rows. */
    if (UNLIKELY(is_due) && ledger.catch_up && !thread_activity.own_work) {
        ledger.catch_up();
    }
}

/* Begins an event: commits the pending block, does any work that is due, and reopens the fast path for frees
 * if possible. Returns false if the event is not to be counted. */
static bool
is_counting(void)
{
    if (!holds_main_gil() || !ledger.on) {
        return false;
    }
    ledger.general_events++;
    if (LIKELY(!memory_exhausted)) {
        ledger_commit();
        ledger_catch_up();
        series_tick();
    }
    if (UNLIKELY(memory_exhausted)) {
        ledger.pending.block = ledger.interrupted.block = NULL;
        fast_path_close();
        return false;
    }
    POKE(fast_path.frees, !ledger.collecting_thread && !ledger.interrupted.block && !timeline_needs_clock() &&
                              !open_peak_watches && !fast_path.disabled);
    return true;
}

Context *
ledger_context(void)
{
    if (!is_counting()) {
        return NULL;
    }
    collection_delay_follow_thread();
    Activity activity = activity_now();
    PyThreadState *thread = activity.own_work ? NULL : attached_thread();
    if (!thread || thread->interp != interpreter.main) {
        return NULL;
    }
    freelists_drain_dict_keys(ledger.free_block);
    evict_if_due(); /* safe here: no caller holds a row, a context or a site */
    samples_take_over_if_due();
    tags_refresh(thread);
    Context *context;
    if (thread->tracing || ledger.interrupted.block || fast_path.disabled) {
        context = context_detailed(thread, ledger.interrupted.block ? ledger.interrupted_display : NULL);
    }
    else {
        context = context_of_thread(thread);
        if (!timeline_needs_clock() && !ledger.observer && !open_peak_watches &&
            !thread_activity.own_stacks && !memory_exhausted && !eviction_is_due() &&
            (tagging.tags.thread || !detail.threads)) {
            fast_path.thread = thread;
            fast_path.context_version = thread->context_ver;
        }
    }
    return memory_exhausted ? NULL : context;
}

static void
observe(Context *context, int64_t bytes)
{
    if (ledger.observer) {
        ledger.observer(context, bytes, 0);
    }
}

void *
ledger_note_object(void *block, size_t size, Context *context)
{
    if (block && context) {
        observe(context, size);
        samples_note_request(block, size, context);
    }
    /* The profiler's own blocks are in no row, and normally need no attention. But the profiler's imports
     * create types that the program may later instantiate, and a new type is discovered through a weak
     * reference to it. So the profiler's blocks are examined too if they have the size of a weak
     * reference. */
    if (block && (context || (size == sizeof(PyGC_Head) + sizeof(PyWeakReference) && is_counting()))) {
        make_pending_unpredicted(block, size, context, (Requester){0}, NULL);
    }
    return block;
}

void
ledger_note_buffer(void *block, size_t size, Context *context)
{
    if (context && block) {
        observe(context, size);
        samples_note_request(block, size, context);
        enter_block(block, untyped_row(context, BUFFER), size);
    }
}

static void
release_record(const void *block, Record *record)
{
    if (block == ledger.last_bytearray) {
        ledger.last_bytearray = NULL;
    }
    if (record->is_sampled) {
        samples_note_free(block);
    }
    if (record->type && type_forget(record->type)) {
        predictions_forget();
    }
    record_release(record);
}

/* Removes a block from the index and from its row's live figures. Returns that row and the block's size.
 * `slot` is the block's entry, or NULL if it has none. */
static Removed
leave_block(void *block, Entry *slot)
{
    ASSERT(block != ledger.pending.block);
    if (!slot) {
        return (Removed){.row = NO_ROW};
    }
    Removed removed = block_remove(block, slot);
    row_add_live(removed.row, -1, -(int64_t)removed.size);
    heap_shrank(removed.size);
    peak_watches_add(removed.row, -(int64_t)removed.size);
    if (UNLIKELY(removed.record)) {
        release_record(block, removed.record);
    }
    return removed;
}

/* Whether the running stack is the one that started the collection. A finalizer can let another thread or
 * greenlet run meanwhile, and what those free is not the collector's doing. */
static bool
is_collecting_stack(void)
{
    PyThreadState *thread = attached_thread();
    return thread == ledger.collecting_thread &&
           (!ledger.collecting_stack || stack_id(thread) == ledger.collecting_stack);
}

void
ledger_note_free(void *block)
{
    if (!is_counting()) {
        return;
    }
    if (block == ledger.interrupted.block) {
        commit_interrupted();
    }
    Entry *slot = block_find(block);
    size_t size = slot ? block_size(block, *slot) : 0;
    if (UNLIKELY(size >= SMALLEST_FOLLOWED) && ledger.before_release && !thread_activity.own_work) {
        ledger.before_release(size);
        slot = block_find(block);
    }
    Removed removed = leave_block(block, slot);
    if (UNLIKELY(ledger.collecting_thread) && is_collecting_stack()) {
        ROW(removed.row)->collected++;
        ROW(removed.row)->collected_bytes += removed.size;
    }
}

/* Whether blocks that grow in this context may belong to an object under construction, which a probe can
 * still claim. With exact stacks a library makes an object in one context, and grows it in another. */
static bool
builds_objects(const Context *context)
{
    int opcode = context->key.site->opcode;
    bool makes_objects = context->makes_objects || context->key.callees;
    return makes_objects ? opcode != BINARY_OP : opcode == LIST_APPEND || opcode == LIST_EXTEND;
}

void
ledger_note_resize(void *old_block, void *block, size_t size, Context *context)
{
    if (!old_block || !block) { /* realloc(NULL) is a new buffer; a failure changes nothing */
        ledger_note_buffer(old_block ? NULL : block, size, context);
        return;
    }
    if (!context) {
        ledger_note_free(old_block);
        return;
    }
    if (old_block == ledger.interrupted.block) { /* the block may have moved, so its header cannot be read */
        Untyped old = ledger.interrupted;
        ledger.interrupted.block = NULL;
        ledger_note_buffer(old_block, old.size, old.context);
    }
    Entry *slot = block_find(old_block);
    Removed old = slot ? block_remove(old_block, slot) : (Removed){NO_ROW, 0, NULL};
    if (!slot) {
        ledger.unknown_resizes++;
        ledger.unknown_resize_bytes += size;
    }
    bool was_sampled = old.record && old.record->is_sampled;
    if (was_sampled) {
        old.record->is_sampled = false;
    }
    int64_t change = (int64_t)size - (int64_t)old.size;
    Kind kind = ROW(old.row)->kind;
    bool is_open = old.row >= rows.first_open;
    bool has_history = old.record && old.record->charge_count;
    bool unfinished_object = is_open && kind == IMPLICIT && ROW(old.row)->context == context;
    /* A block keeps a history of its charges if a probe may still claim it. An unfinished object's growth is
     * charged to the GROWTH row, so once it has a history, a later trim must not be subtracted from the
     * object's own row. */
    bool keeps_history =
        unfinished_object || (is_open && builds_objects(context) && (has_history || kind == BUFFER));

    if (unfinished_object && change < 0 && !has_history) {
        /* The object was allocated too large and then trimmed. The excess was scratch space, so it moves to
         * the BUFFER row. */
        row_charge(old.row, 0, change);
        row_charge(untyped_row(context, BUFFER), 1, -change);
        if (was_sampled) {
            Scratch excess = {untyped_row(context, BUFFER), (double)-change / old.size, 1};
            samples_note_scratch(old_block, excess);
        }
        keeps_history = false;
    }
    RowId growth = untyped_row(context, GROWTH);
    if (change > 0) {
        row_charge(growth, 1, change);
        observe(context, change);
    }
    bool carries_samples = was_sampled && (keeps_history || unfinished_object);
    RowId row = unfinished_object ? old.row : growth;
    row_add_live(old.row, -1, -(int64_t)old.size);
    row_add_live(row, 1, size);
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
        own_free(old.record);
        /* A block that has shrunk in a mapping of its own still takes a page, as after a socket's recv(). A
         * record keeps it out of the reuse cache, which would give it to an object that may live long. */
        carries_samples || may_be_mapping((uintptr_t)block) ? block_add_with_record(block, row, size, NULL)
                                                            : block_add(block, row, size);
    }
    if (was_sampled) {
        carries_samples ? samples_carry_charges(old_block, block) : samples_note_free(old_block);
    }
    samples_note_resized(block, size, change, growth, context);
    heap_grew(change);
    peak_watches_add(old.row, -(int64_t)old.size);
    peak_watches_change(row, size);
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
        row->peak_count = Py_MIN(row->peak_count, row->count);
        row->peak_bytes = Py_MIN(row->peak_bytes, row->bytes);
        row->peak_resident_count = Py_MIN(row->peak_resident_count, row->count);
        row->peak_resident = Py_MIN(row->peak_resident, row->bytes);
        if (ledger.observer) {
            ledger.observer(row->context, -size, -(row->kind == IMPLICIT));
        }
        leave_block(block, slot);
    }
}
