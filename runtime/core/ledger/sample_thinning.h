/* Keeps the table of samples small, however many stacks a program has.
 *
 * A light stack is kept with a probability in proportion to its weight, and then also stands for those that
 * were dropped. So the weights stay unbiased, and heavy stacks stay as they are. */
#ifndef APROF_LEDGER_SAMPLE_THINNING_H
#define APROF_LEDGER_SAMPLE_THINNING_H

#include "ledger/sample_table.h"

typedef struct {
    uint32_t index; /* the stack's new one */
    float factor;   /* by which its weights were multiplied; 0 if it lost them */
} Thinned;

bool thinning_admit(const SampledStack *stack); /* counts a new stack, and returns whether it may be pinned */
bool thinning_is_due(void);

/* Returns what became of each stack, by its old index, for own_free(). Returns NULL, and changes nothing, if
 * there is no memory. */
Thinned *thin_stacks(void);
void thinning_clear(void);

#endif
