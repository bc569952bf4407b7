/* Follows the process's footprint: the memory that the kernel cannot drop, less what is the profiler's own
 * and what is borrowed from other processes. It records that at the start, the peak and the end, and has the
 * estimates and the rows of the peak kept up to date.
 *
 * Call these functions with the native lock, and with the GIL held or blocked. */
#ifndef APROF_NATIVE_RESIDENT_H
#define APROF_NATIVE_RESIDENT_H

#include "ledger/rows.h"
#include "ledger/memory_record.h"
#include "platform/resident_size.h"

EXTERN MemoryRecord memory_record;

bool resident_init(void); /* call it as the core loads, without the lock; false, with errno set, on failure */

/* Returns a consistent copy of the record, which the watcher writes to without the GIL. This takes the native
 * lock, so call it without. */
MemoryRecord memory_record_copy(void);

void resident_note_reading(RoughSize reading); /* one taken between checks; this needs no GIL */

void resident_begin(void);
void resident_begin_charging(void); /* call it when malloc begins to be counted */
void resident_end(void);
void resident_before_fork(void);
void resident_join_family(void); /* call it when the board has been opened while the profiler is on */
void resident_leave_family(void);

/* Takes all that the process has grown by, since the core loaded or since it was forked, for the profiler's
 * own. If the profiler is on, nothing may have been counted yet. */
void resident_claim_growth(bool is_on);

/* The same for a thread that loaded the profiler while the program ran, and so while that may have grown. */
void resident_claim_threads_pages(int64_t more);

typedef enum { ROUTINE, BEFORE_RELEASE, FOR_READOUT } CheckReason;

/* Reads the size, and charges any unexplained growth. `suspect` is the context that probably caused the
 * growth since the last check, or NULL for the profiler. Returns the bytes charged. */
int64_t resident_check(Context *suspect, CheckReason reason);

/* Keeps the rows as they are now, if this is a peak. Unlike a check it adds no row, so it can run in the
 * middle of an event. Without `must_read`, it reads the size only if the heap has changed notably. Returns
 * whether a check is due. */
bool resident_offer_rows(bool must_read);

typedef struct {
    SIZE_FIELDS(AS_COUNTER)
} SizeReading;

SizeReading resident_read(bool is_thorough); /* changes no record, and works while the profiler is off too */

bool resident_may_have_grown(void); /* since the last check; this is far quicker than one */

#endif
