#include "ledger/sample_index.h"
#include "ledger/journal.h"
#include "ledger/sample_thinning.h"

static Map indexes; /* from a stack's key to 1 + its index */

static uint64_t
key_of(const SampledStack *stack)
{
    return hash_mix(hash_mix(0, (uint64_t)stack->row << 32 | stack->node), stack->callees) | 1;
}

uint32_t
sample_index_of(SampledStack wanted)
{
    uint32_t found = map_get(&indexes, key_of(&wanted));
    if (!found && journal_make_room_for_sample(0) &&
        map_put(&indexes, key_of(&wanted), sample_table->stack_count + 1)) {
        *STACK_AT(sample_table->stack_count) = (SampledStack){
            wanted.row, wanted.node, wanted.depth, wanted.callees, .is_pinned = thinning_admit(&wanted)};
        found = ++sample_table->stack_count;
    }
    return found - 1;
}

uint32_t
sample_index_in_row(uint32_t index, RowId row)
{
    SampledStack wanted = *STACK_AT(index);
    wanted.row = row;
    return sample_index_of(wanted);
}

void
sample_index_rebuild(void)
{
    map_empty(&indexes);
    EACH_SAMPLED_STACK(stack) {
        map_put(&indexes, key_of(stack), 1 + stack - STACK_AT(0));
    }
}

void
sample_index_clear(void)
{
    map_clear(&indexes);
}
