#include "ledger/samples.h"
#include "ledger/journal.h"
#include "ledger/sample_capture.h"
#include "ledger/sample_charges.h"
#include "ledger/sample_index.h"
#include "attribution/activity.h"

enum {
    /* The gap between samples keeps at least so many behind the bytes allocated, and behind those alive. The
     * first are spread evenly over each context's work, so fewer are needed. */
    SAMPLES_OF_ALLOCATED = 1024,
    SAMPLES_OF_LIVE = 4096,
    LEAST_GAP = 128,
    /* Few of a busy context's blocks may stay alive. These bound the time spent on looking for those: its gap
     * widens once fewer than one sample in SAMPLES_PER_SURVIVOR is alive. */
    LEAST_GAP_FOR_SURVIVORS = 1024,
    SAMPLES_PER_SURVIVOR = 3,
    MOST_WIDENING = 64,
    /* An import's stack ends at the line in scope that began it, which seldom has two sets of callers. */
    GAP_OF_IMPORTS = 1 << 20,
    ALWAYS_SAMPLED_SIZE = 64 << 10,
    WIDEST_GAP = 1 << 30,
    COUNT_UNIT = 64, /* the weight of one block in a count, so that fractions of one are kept */
    PEAK_FRACTION = 64,
};

/* Exact stacks may take a fixed room, and more beside a large heap: some 25 MB, and a tenth of the heap. The
 * most is well short of where the table of stacks is full, since a context can add two stacks. */
enum { HEAP_BYTES_PER_STACK_UNIT = 256, MOST_ROOM_FOR_STACKS = MAX_STACKS / 3 * ROOM_OF_CONTEXT };

/* A block that has been resized since it was sampled has no weight, and is here only for its charges. */
typedef struct {
    uint32_t stack;    /* its index in the table, unless `weight` is 0 */
    uint8_t countdown; /* which of its context's took it */
    bool is_certain;   /* no gap could have missed it, so it is no reason for a narrow one */
    int64_t weight, count;
    SampledCharges charges;
} SampledBlock;

static Map blocks; /* from an address to its SampledBlock */

/* Sums of weights, outside imports. They set the gaps, since the ledger's own depend on timing. */
static struct {
    int64_t live_bytes, next_peak;
} sums;

void *requested_sample;
static struct {
    SampledStack stack;
    SampledBlock weights;
    RowId charged_row; /* NO_ROW if it is the block's own */
    int64_t charged_bytes;
} requested;

/* ---- The gaps ---- */

/* A context adds to the variance of live bytes in proportion to its share of them and to its gap. So the
 * larger its share, the less its gap may widen. */
static int64_t
gap_for_survivors(const Countdown *countdown)
{
    int64_t narrowest = Py_MAX(sums.live_bytes / SAMPLES_OF_LIVE, LEAST_GAP_FOR_SURVIVORS);
    int64_t allowed = narrowest * SAMPLES_OF_LIVE / (2 * Py_MAX(countdown->live_bytes, 1));
    int64_t wanted = countdown->taken / (Py_MAX(countdown->alive, 0) + 1) / SAMPLES_PER_SURVIVOR;
    return narrowest * Py_MAX(Py_MIN(wanted, Py_MIN(Py_MAX(allowed, 2), MOST_WIDENING)), 1);
}

static uint32_t
gap_for(const Context *context, const Countdown *countdown)
{
    int64_t for_survivors = gap_for_survivors(countdown);
    int64_t gap =
        Py_MIN(Py_MAX(sampled_bytes / SAMPLES_OF_ALLOCATED, LEAST_GAP), Py_MIN(for_survivors, WIDEST_GAP));
    /* A power of two, so that a few more bytes in one context seldom move the samples of the others. */
    return context->key.tags.imports ? GAP_OF_IMPORTS : 1u << (63 - __builtin_clzll(gap));
}

/* Returns the bytes that the block stands for. Gaps vary from half to one and a half times their mean, so as
 * not to fall in step with a loop. */
static int64_t
take_from_countdown(Context *context, size_t size)
{
    Countdown *countdown = countdown_for(context, size);
    const Site *site = context->key.site;
    bool is_large = size >= countdown->large_size;
    int64_t weight = is_large ? size : countdown->gap;
    uint32_t gap = gap_for(context, countdown);
    uint64_t seed = hash_mix(0, (uint64_t)site->source.line << 32 | (uint32_t)site->pc);
    int64_t jitter = hash_mix(seed, countdown->taken++) % gap;
    if (!is_large) {
        countdown->bytes_left = Py_MAX((int64_t)countdown->bytes_left - (int64_t)size + gap / 2 + jitter, 1);
    }
    else if (gap != countdown->gap) {
        countdown->bytes_left = jitter + 1;
    }
    countdown->gap = gap;
    countdown->large_size = Py_MIN(gap / 2, (uint32_t)ALWAYS_SAMPLED_SIZE);
    return weight;
}

/* ---- The stacks ---- */

static void
add_live(const SampledBlock *block, int sign)
{
    if (!block->weight) {
        return;
    }
    SampledStack *stack = STACK_AT(block->stack);
    const Row *row = ROW(stack->row);
    stack->live_count += row->kind == STORAGE ? 0 : sign * block->count;
    stack->live_bytes += sign * block->weight;
    Countdown *countdown = &row->context->countdowns[block->countdown];
    countdown->alive += block->is_certain ? 0 : sign;
    countdown->live_bytes += block->is_certain ? 0 : sign * block->weight;
    sums.live_bytes += row->context->key.tags.imports ? 0 : sign * block->weight;
}

static void
discard(SampledBlock *block)
{
    sample_charges_forget(&block->charges);
    own_free(block);
}

static void
note_highest_live(void)
{
    EACH_SAMPLED_STACK(stack) {
        stack->peak = stack->live_bytes;
    }
    sums.next_peak = sums.live_bytes + sums.live_bytes / PEAK_FRACTION + LEAST_GAP_FOR_SURVIVORS;
}

static const Thinned *thinned;

static bool
free_if_dropped(uint64_t value)
{
    SampledBlock *block = (SampledBlock *)value;
    Thinned fate = block->weight ? thinned[block->stack] : (Thinned){0};
    sample_charges_thin(&block->charges, thinned);
    if (!fate.factor && !block->charges.bytes && !block->charges.next) {
        discard(block);
        return true;
    }
    block->stack = fate.index;
    block->weight *= fate.factor, block->count *= fate.factor;
    add_live(block, 1);
    return false;
}

static void
thin_out(void)
{
    sample_table_mark_change();
    if ((thinned = thin_stacks())) {
        sums.live_bytes = 0;
        EACH_SAMPLED_STACK(stack) {
            Countdown *both = ROW(stack->row)->context->countdowns;
            stack->live_count = stack->live_bytes = both[0].live_bytes = both[1].live_bytes = 0;
            both[0].alive = both[1].alive = 0;
        }
        map_remove_if(&blocks, free_if_dropped);
        own_free((void *)thinned);
    }
    sample_table_drop_unused_nodes();
    sample_index_rebuild();
    sample_table_mark_change();
    capture_forget();
}

/* ---- Events ---- */

static SampledBlock *
sampled_block(const void *block)
{
    return sample_table ? (SampledBlock *)map_get(&blocks, (uint64_t)block) : NULL;
}

void
samples_note_request(void *block, size_t size, Context *context)
{
    if (passes_unsampled(context, size)) {
        return;
    }
    if (!sample_table) { /* a fork leaves the table to the parent */
        samples_clear();
    }
    requested_sample = NULL;
    /* A large program's modules have tens of thousands of lines, whose callers are only the import's. */
    const Countdown *countdown = countdown_for(context, size);
    bool is_first = !countdown->taken;
    if (is_first && context->key.tags.imports && !context->key.package && size < ALWAYS_SAMPLED_SIZE) {
        take_from_countdown(context, size);
        return;
    }
    int64_t weight = take_from_countdown(context, size = Py_MAX(size, 1));
    if (sample_table && thinning_is_due()) {
        thin_out();
    }
    if (capture_stack(context, &requested.stack)) {
        sample_table->took_over |= !detail.wants_samples;
        requested_sample = block;
        requested.stack.is_pinned = is_first || context->key.tags.imports;
        requested.weights = (SampledBlock){
            .countdown = countdown - context->countdowns,
            .is_certain = size >= ALWAYS_SAMPLED_SIZE,
            .weight = weight,
            .count = weight * COUNT_UNIT / size,
        };
        requested.charged_row = NO_ROW, requested.charged_bytes = weight;
    }
}

void
samples_note_resized(void *block, size_t size, int64_t change, RowId growth, Context *context)
{
    samples_note_request(block, size, context);
    if (block == requested_sample) {
        requested.charged_row = growth;
        requested.charged_bytes *= (double)Py_MAX(change, 0) / Py_MAX(size, 1);
        samples_enter_requested();
    }
}

/* The block gets a record, since only the general path frees or claims a block that has one. */
void
samples_enter_requested(void)
{
    void *block = requested_sample;
    requested_sample = NULL;
    Entry *slot = sample_table && !memory_exhausted ? block_find(block) : NULL;
    if (!slot) {
        return;
    }
    requested.stack.row = entry_row(*slot);
    if (entry_size(*slot) != HAS_RECORD) {
        Removed removed = block_remove(block, slot);
        block_add_with_record(block, removed.row, removed.size, NULL);
    }
    uint32_t stack = requested.weights.stack = sample_index_of(requested.stack);
    Record *record = stack == NO_INDEX ? NULL : record_of(block);
    SampledBlock *sampled = record && record->is_sampled ? sampled_block(block) : NULL;
    sampled = sampled || !record ? sampled : map_put_new(&blocks, (uint64_t)block, sizeof *sampled);
    if (sampled) {
        record->is_sampled = true;
        requested.weights.charges = sampled->charges;
        *sampled = requested.weights;
        if (requested.charged_row && requested.charged_bytes) {
            stack = sample_index_in_row(stack, requested.charged_row);
        }
        sample_charges_add(&sampled->charges, stack, sampled->count, requested.charged_bytes, &blocks.pool);
        add_live(sampled, 1);
        if (sums.live_bytes >= sums.next_peak) {
            note_highest_live();
        }
    }
}

/* Takes a block out of the map, and out of its stack's live weights. */
static SampledBlock *
take_out(const void *block)
{
    SampledBlock *sampled = (SampledBlock *)map_pop(&blocks, (uint64_t)block);
    if (sampled && sample_table) {
        add_live(sampled, -1);
        sampled->weight = 0;
    }
    return sampled;
}

void
samples_note_free(const void *block)
{
    SampledBlock *sampled = take_out(block);
    if (sampled) {
        discard(sampled);
    }
}

void
samples_carry_charges(const void *old_block, const void *block)
{
    SampledBlock *sampled = take_out(old_block);
    Record *record = record_of(block);
    if (sampled && record && map_put(&blocks, (uint64_t)block, (uint64_t)sampled)) {
        record->is_sampled = true;
    }
    else if (sampled) {
        discard(sampled);
    }
}

void
samples_note_scratch(const void *block, Scratch scratch)
{
    SampledBlock *sampled = sampled_block(block);
    if (sampled) {
        sample_charges_split(&sampled->charges, scratch.row, scratch.bytes, scratch.count);
    }
}

/* A claim gives the new row the block's whole size, however many resizes led to that. */
void
samples_note_claim(const void *block, RowId to)
{
    SampledBlock *sampled = sampled_block(block);
    if (!sampled) {
        return;
    }
    sample_charges_undo(&sampled->charges);
    uint32_t index = sampled->weight ? sample_index_in_row(sampled->stack, to) : NO_INDEX;
    if (index != NO_INDEX) {
        add_live(sampled, -1);
        SampledStack *from = STACK_AT(sampled->stack);
        int64_t at_peak = Py_MAX(Py_MIN(from->peak - from->live_bytes, sampled->weight), 0);
        from->peak -= at_peak, STACK_AT(index)->peak += at_peak;
        sampled->stack = index;
        add_live(sampled, 1);
        sample_charges_add(&sampled->charges, index, sampled->count, sampled->weight, &blocks.pool);
    }
}

uint32_t
sample_of(const void *block, int64_t *weight)
{
    const SampledBlock *sampled = (SampledBlock *)map_get(&blocks, (uint64_t)block);
    *weight = sampled ? sampled->weight : 0;
    return *weight ? 1 + sampled->stack : 0;
}

void
samples_note_untouched(const void *block, int64_t bytes)
{
    int64_t weight;
    uint32_t number = sample_table ? sample_of(block, &weight) : 0;
    if (number) {
        STACK_AT(number - 1)->untouched_bytes += (double)bytes * weight / record_of(block)->size;
    }
}

void
samples_forget_untouched(void)
{
    EACH_SAMPLED_STACK(stack) {
        stack->untouched_bytes = 0;
    }
}

void
samples_note_heap_peak(void)
{
    EACH_SAMPLED_STACK(stack) {
        stack->heap_peak = stack->live_bytes;
    }
}

void
samples_note_peak(bool is_own, bool is_joint)
{
    EACH_SAMPLED_STACK(stack) {
        int64_t bytes = Py_MAX(stack->live_bytes - stack->untouched_bytes, 0);
        stack->own_peak = is_own ? bytes : stack->own_peak;
        stack->joint_peak = is_joint ? bytes : stack->joint_peak;
    }
}

void
samples_take_over_if_due(void)
{
    if (UNLIKELY(stack_room.used > stack_room.allowed)) {
        int64_t earned = LEAST_ROOM_FOR_STACKS + heap_size() / HEAP_BYTES_PER_STACK_UNIT;
        stack_room.allowed = Py_MAX(stack_room.allowed, Py_MIN(earned, MOST_ROOM_FOR_STACKS));
        if (stack_room.used > stack_room.allowed && !stack_room.has_run_out) {
            stack_room.has_run_out = true;
            contexts_choose_method();
        }
    }
}

void
samples_keep_names(void)
{
    for (NodeId id = 1; sample_table && id < sample_table->node_count; id++) {
        usage_add_weight(&site_with_id(sample_nodes(sample_table)[id].site)->function->usage, FUNCTION_NAME,
                         0, true);
    }
}

void
samples_renumber_rows(const RowId *new_ids)
{
    EACH_SAMPLED_STACK(stack) {
        stack->row = new_ids[stack->row];
    }
    sample_index_rebuild();
}

void
samples_clear(void)
{
    map_clear(&blocks);
    sample_index_clear();
    sampled_bytes = 0;
    memset(&sums, 0, sizeof sums);
    requested_sample = NULL;
    thinning_clear();
    capture_forget();
}
