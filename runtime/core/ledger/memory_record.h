/* The record of the process's size, in bytes. The journal and the readout both pass it to Python as raw
 * bytes, so readout/memory_record.py must have the same layout. */
#ifndef APROF_LEDGER_MEMORY_RECORD_H
#define APROF_LEDGER_MEMORY_RECORD_H

#include "platform/compiler.h"

/* As many points as a series has samples. When they run out, the step doubles. It is part of the journal's
 * layout. */
enum { MEMORY_POINTS = 256 };

typedef struct {
    /* These four add up to the resident size, with swap. native/process_size.h defines the last. */
    int64_t footprint, own, file_backed, borrowed;
    int64_t tables;             /* the part of `own` that is not Python's objects */
    int64_t shared;             /* pages that other processes map too, whichever of them counts those */
    int64_t copied;             /* inherited pages that have stopped being shared since the start */
    int64_t counted;            /* the rows' live bytes */
    int64_t held;               /* what allocators have made resident since the start */
    int64_t untouched_in_heaps; /* the pages of malloc's heaps that are not resident */
} Measurements;

typedef struct {
    int64_t is_native, has_family, opened_ns, start_resident, start_footprint, most_file_backed;
    int64_t earlier_peak; /* the highest footprint that was followed by a notable fall, and later passed */
    /* When the program's processes together were largest, in nanoseconds since the epoch, and their footprint
     * then. Both are 0 if this process has no part in such a peak: see native/family.h. */
    int64_t joint_ns, joint_footprint;
    Measurements peak, end, joint;
    /* With a timeline, the highest footprint in each step. */
    int64_t step_ns, point_count;
    int64_t points[MEMORY_POINTS];
    int64_t is_coarse; /* see kernel_is_coarse() */
} MemoryRecord;

#endif
