/* Follows the process's resident memory. It keeps the record of its start, peak and end, and charges growth
 * that no counted block explains to a row, as an estimate.
 *
 * Call these with the native lock, and with the GIL held or blocked. */
#ifndef APROF_NATIVE_RESIDENT_H
#define APROF_NATIVE_RESIDENT_H

#include "ledger/rows.h"
#include "ledger/memory_record.h"

EXTERN MemoryRecord memory_record;

/* The watcher writes to the record without the GIL. Call this without the native lock, which it takes. */
MemoryRecord memory_record_copy(void);

void resident_note_reading(int64_t resident); /* for the timeline alone; it needs no GIL */

void resident_begin(void);
void resident_begin_charging(void); /* once malloc is counted */
void resident_end(void);

/* `suspect` is who to blame for growth since the last check, or NULL if that is the profiler. `highest` is
 * the most that was seen to be resident meanwhile. Returns the bytes that it charged. */
int64_t resident_check(Context *suspect, int64_t highest, bool is_for_readout);

void resident_before_eviction(void);
void resident_renumber_rows(const RowId *new_ids);

#endif
