/* Reads the running thread's stack into the table of samples. */
#ifndef APROF_LEDGER_SAMPLE_CAPTURE_H
#define APROF_LEDGER_SAMPLE_CAPTURE_H

#include "ledger/sample_table.h"

/* Fills in the stack's node, depth and callees, for a block of this context. It leaves room in the table for
 * the stack. Returns false if there is no memory. */
bool capture_stack(const Context *context, SampledStack *stack);

void capture_forget(void); /* call it when nodes have been renumbered */

#endif
