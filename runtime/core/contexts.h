/* Decides which context an allocation is charged to. */
#ifndef APROF_CONTEXTS_H
#define APROF_CONTEXTS_H

#include "rows.h"

typedef struct {
    uint32_t callers; /* frames to record above the allocating one */
    bool threads;
} Detail;

/* Also for when labels come into use. It drops the contexts that are cached. */
void contexts_begin(Detail wanted);

extern Detail detail;

/* For a thread that is neither importing nor in a trace function. */
Context *context_of_thread(PyThreadState *thread);

/* For any thread. */
Context *context_detailed(PyThreadState *thread);

#endif
