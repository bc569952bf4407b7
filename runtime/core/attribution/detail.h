/* How much a context records besides its site. contexts_begin() sets it. */
#ifndef APROF_ATTRIBUTION_DETAIL_H
#define APROF_ATTRIBUTION_DETAIL_H

#include "platform/compiler.h"

typedef struct {
    uint32_t callers; /* frames to record above the allocating one */
    bool threads;
    bool is_exact; /* each block gets those callers */
} Detail;

EXTERN Detail detail;

#endif
