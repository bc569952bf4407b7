#include "ledger/sample_thinning.h"

/* Room is counted in frames, with a number more for each stack, since both take time and memory to save. */
enum {
    ROOM_OF_STACK = 256,
    ROOM_AFTER_THINNING = 7000 * ROOM_OF_STACK,
    ROOM_BEFORE_THINNING = 10000 * ROOM_OF_STACK,
    ROOM_FOR_PINNED = 20000 * ROOM_OF_STACK,
    MOST_NEW_NODES = 1 << 17,
    THRESHOLD_STEPS = 12,
};

static struct {
    int64_t loose, pinned;
    uint32_t nodes; /* after the last thinning; 0 if they have not been counted yet */
} used;

static int64_t
room_of(const SampledStack *stack)
{
    return ROOM_OF_STACK + stack->depth;
}

bool
thinning_admit(const SampledStack *stack)
{
    bool is_pinned = stack->is_pinned && used.pinned < ROOM_FOR_PINNED;
    *(is_pinned ? &used.pinned : &used.loose) += room_of(stack);
    return is_pinned;
}

bool
thinning_is_due(void)
{
    used.nodes = used.nodes ?: sample_table->node_count;
    return used.loose > ROOM_BEFORE_THINNING || sample_table->node_count > used.nodes + MOST_NEW_NODES;
}

/* Sets each stack's factor to its importance: its share of the bytes allocated, and of those alive now and at
 * the peak. Pinned stacks have no importance, since they stay anyway. */
static void
weigh_stacks(Thinned *fates)
{
    double bytes = 1, live_bytes = 1, peak = 1;
    EACH_SAMPLED_STACK(stack) {
        if (!ROW(stack->row)->context->key.tags.imports) {
            bytes += stack->bytes, live_bytes += stack->live_bytes, peak += stack->peak;
        }
    }
    EACH_SAMPLED_STACK(stack) {
        double alive = Py_MAX(stack->live_bytes / live_bytes, stack->peak / peak);
        fates++->factor = stack->is_pinned ? 0 : Py_MAX(Py_MAX(stack->bytes / bytes, alive), 0);
    }
}

/* Returns the importance from which a stack is sure to stay. Each step comes closer to it from above. */
static double
threshold_for(const Thinned *fates)
{
    double threshold = INFINITY;
    for (int step = 0; step < THRESHOLD_STEPS; step++) {
        double light = 0, room = ROOM_AFTER_THINNING;
        for (uint32_t i = 0; i < sample_table->stack_count; i++) {
            int64_t needed = room_of(sampled_stacks(sample_table) + i);
            bool is_heavy = fates[i].factor && fates[i].factor >= threshold;
            light += is_heavy ? 0 : (double)fates[i].factor * needed;
            room -= is_heavy ? needed : 0;
        }
        threshold = room > 0 ? light / room : threshold;
    }
    return threshold;
}

#define SCALE_WEIGHT(name) stack.name *= (double)factor;

/* Stacks are picked at even steps of the running sum of their probabilities. That errs less than drawing each
 * at random, since neighbours in the table are alike. */
Thinned *
thin_stacks(void)
{
    Thinned *fates = pool_alloc(NULL, (sample_table->stack_count + 1) * sizeof *fates);
    used.nodes = 0;
    if (!fates) {
        return NULL;
    }
    weigh_stacks(fates);
    double threshold = threshold_for(fates), sum = 0.5;
    SampledStack *stacks = sampled_stacks(sample_table);
    uint32_t kept = used.loose = 0;
    for (uint32_t i = 0; i < sample_table->stack_count; i++) {
        SampledStack stack = stacks[i];
        double importance = fates[i].factor;
        double probability = stack.is_pinned ? 1 : !importance ? 0 : Py_MIN(importance / threshold, 1);
        float factor = (sum += probability) >= 1 ? 1 / probability : 0;
        fates[i] = (Thinned){kept, factor};
        if (factor) {
            sum -= 1;
            SAMPLE_WEIGHTS(SCALE_WEIGHT)
            stacks[kept++] = stack;
            used.loose += stack.is_pinned ? 0 : room_of(&stack);
        }
    }
    sample_table->stack_count = kept;
    return fates;
}

void
thinning_clear(void)
{
    memset(&used, 0, sizeof used);
}
