/* Follows the process's resident memory. It records the size at the start, the peak and the end. It also
 * charges growth that no counted block explains to a RESIDENT row, as an estimate.
 *
 * Call these functions with the native lock, and with the GIL held or blocked. */
#ifndef APROF_NATIVE_RESIDENT_H
#define APROF_NATIVE_RESIDENT_H

#include "ledger/rows.h"
#include "ledger/memory_record.h"

EXTERN MemoryRecord memory_record;

/* Returns a consistent copy of the record, which the watcher writes to without the GIL. This takes the native
 * lock, so call it without. */
MemoryRecord memory_record_copy(void);

void resident_note_reading(int64_t resident); /* updates only the timeline, and needs no GIL */

void resident_begin(void);
void resident_begin_charging(void); /* call it when malloc begins to be counted */
void resident_end(void);

/* Reads the resident size, and charges any unexplained growth. `suspect` is the context that probably caused
 * the growth since the last check, or NULL for the profiler. `highest` is the largest resident size seen
 * since then. Returns the bytes charged. */
int64_t resident_check(Context *suspect, int64_t highest, bool is_for_readout);

void resident_before_eviction(void);
void resident_renumber_rows(const RowId *new_ids);

#endif
