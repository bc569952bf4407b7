/* Records the rows as they are at a peak of the footprint, by the bytes of each that are in memory.
 *
 * A footprint often stands still while its contents change, since allocators keep what is freed. So of the
 * moments at which it is near its peak, the one that is kept is that at which the rows explain the most.
 *
 * Call these functions with the native lock, and with the GIL held or blocked. They add no row. */
#ifndef APROF_NATIVE_PEAK_ROWS_H
#define APROF_NATIVE_PEAK_ROWS_H

#include "native/family.h"
#include "ledger/memory_record.h"

/* Takes a moment's measurements, and JointPeak's level then. Updates the process's own peak and
 * its part in the joint one, in the record and in the rows. */
void peak_rows_offer(MemoryRecord *record, Measurements now, int64_t level, int64_t page_faults);

/* Brings each row's `untouched_bytes` up to date. Without `is_thorough`, it may leave out small changes. */
void peak_rows_find_untouched(int64_t page_faults, bool is_thorough);

int64_t peak_rows_explained(void); /* the rows' live bytes, less what was last found untouched */
bool is_near_peak(const MemoryRecord *record, int64_t footprint);
JointPeak peak_rows_so_far(const MemoryRecord *record); /* the process's own peak, as a joint one */
void peak_rows_clear(void);

#endif
