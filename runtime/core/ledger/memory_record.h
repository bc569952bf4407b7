/* The record of the process's resident memory, in bytes. The journal and the readout both pass it to Python
 * as raw bytes, so readout/memory_record.py must have the same layout. */
#ifndef APROF_LEDGER_MEMORY_RECORD_H
#define APROF_LEDGER_MEMORY_RECORD_H

#include "platform/compiler.h"

/* As many points as a series has samples. When they run out, the step doubles. It is part of the journal's
 * layout. */
enum { MEMORY_POINTS = 256 };

typedef struct {
    int64_t resident;
    int64_t python, malloc;                     /* counted blocks that are live */
    int64_t untouched_python, untouched_malloc; /* the parts of those that are known not to be resident */
    int64_t untouched_elsewhere;                /* the same for malloc's heaps, where the block is unknown */
    int64_t held;                               /* what allocators have made resident since the start */
    int64_t own;
} Measurements;

typedef struct {
    int64_t is_native, start;
    Measurements peak, end;
    /* With a timeline, the most that was resident in each step. */
    int64_t step_ns, point_count;
    int64_t points[MEMORY_POINTS];
} MemoryRecord;

#endif
