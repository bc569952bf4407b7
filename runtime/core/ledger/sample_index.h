/* Finds a sampled stack in its table, by its frames and its row. */
#ifndef APROF_LEDGER_SAMPLE_INDEX_H
#define APROF_LEDGER_SAMPLE_INDEX_H

#include "ledger/sample_table.h"

#define STACK_AT(index) (&sampled_stacks(sample_table)[index])

/* Both add the stack if it is new, which may move the table. They return NO_INDEX if there is no memory. */
uint32_t sample_index_of(SampledStack wanted);
uint32_t sample_index_in_row(uint32_t index, RowId row); /* of the stack with that one's frames */

void sample_index_rebuild(void); /* call it when stacks, nodes or rows have been renumbered */
void sample_index_clear(void);

#endif
