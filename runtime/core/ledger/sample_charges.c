#include "ledger/sample_charges.h"
#include "ledger/sample_index.h"

#define EACH_CHARGE(charge, charges) for (SampledCharges *charge = charges; charge; charge = charge->next)

int64_t sampled_bytes;

/* Thinning rounds a stack's weights apart from its charges, so taking those back could pass zero. */
static void
add_to_stack(uint32_t index, int64_t count, int64_t bytes)
{
    SampledStack *stack = STACK_AT(index);
    const Row *row = ROW(stack->row);
    stack->count = Py_MAX(stack->count + (row->kind == STORAGE ? 0 : count), 0);
    stack->bytes = Py_MAX(stack->bytes + bytes, 0);
    sampled_bytes += row->context->key.tags.imports ? 0 : bytes;
}

void
sample_charges_add(SampledCharges *charges, uint32_t stack, int64_t count, int64_t bytes, Pool **pool)
{
    if (!bytes || stack == NO_INDEX) {
        return;
    }
    add_to_stack(stack, count, bytes);
    EACH_CHARGE(charge, charges)
    {
        if (!charge->bytes || charge->stack == stack) {
            charge->count = count + (charge->bytes ? charge->count : 0);
            charge->stack = stack, charge->bytes += bytes;
            return;
        }
        charge->next = charge->next ?: alloc_zeroed(pool, sizeof *charge);
    }
}

void
sample_charges_split(SampledCharges *charges, RowId row, double share_of_bytes, double share_of_count)
{
    EACH_CHARGE(charge, charges)
    {
        uint32_t to = charge->bytes ? sample_index_in_row(charge->stack, row) : NO_INDEX;
        if (to != NO_INDEX) {
            int64_t bytes = charge->bytes * share_of_bytes;
            add_to_stack(charge->stack, 0, -bytes);
            add_to_stack(to, charge->count * share_of_count, bytes);
            charge->bytes -= bytes;
        }
    }
}

void
sample_charges_undo(SampledCharges *charges)
{
    EACH_CHARGE(charge, charges)
    {
        if (charge->bytes) {
            add_to_stack(charge->stack, -charge->count, -charge->bytes);
        }
    }
    sample_charges_forget(charges);
}

void
sample_charges_forget(SampledCharges *charges)
{
    for (SampledCharges *charge = charges->next, *next; charge; charge = next) {
        next = charge->next;
        own_free(charge);
    }
    *charges = (SampledCharges){0};
}

void
sample_charges_thin(SampledCharges *charges, const Thinned *fates)
{
    EACH_CHARGE(charge, charges)
    {
        Thinned fate = charge->bytes ? fates[charge->stack] : (Thinned){0};
        charge->stack = fate.index;
        charge->count *= (double)fate.factor, charge->bytes *= (double)fate.factor;
    }
}
