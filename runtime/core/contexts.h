/* Decides which context an allocation is charged to. */
#ifndef APROF_CONTEXTS_H
#define APROF_CONTEXTS_H

#include "rows.h"

typedef struct {
    uint32_t callers; /* frames to record above the allocating one */
    bool threads;
} Detail;

extern Detail detail;

void contexts_begin(Detail wanted);

/* For a thread that is neither importing nor in a trace function,
 * when no stack, label or thread name is recorded. */
Context *context_plain(Frame *frame);
Context *context_detailed(PyThreadState *thread);

#endif
