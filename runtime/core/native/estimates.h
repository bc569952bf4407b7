/* Charges growth that no counted block explains to RESIDENT rows, as estimates, and takes it off them again
 * when the process shrinks. Call these functions with the native lock, and with the GIL held or blocked. */
#ifndef APROF_NATIVE_ESTIMATES_H
#define APROF_NATIVE_ESTIMATES_H

#include "ledger/rows.h"
#include "native/heap_pages.h"

/* A smaller change is never charged, so it is not worth a measurement. */
enum { SMALLEST_ESTIMATE = 256 << 10 };

/* One measurement. The sizes are ProcessSize's `made`. Other threads keep running while pages are counted, so
 * that is read both before and after. */
typedef struct {
    int64_t before, after, highest; /* the last is the most since the previous measurement */
    HeapPages pages;
} Survey;

void estimates_prepare(void); /* call it before the hooks are installed: it asks Python for its allocator */
void estimates_begin(Survey first);
void estimates_end(void);

/* Names the context under which the process grew by this much, beyond the allocators' address space. The next
 * charge goes to the one with the most. NULL stands for the profiler. */
void estimates_suspect(Context *suspect, int64_t growth);

/* Returns the bytes that it charged. It calls `at_highest` when the rows are as they were at the highest
 * size: with any spike that has passed, and before anything is taken off them. */
int64_t estimates_update(Survey survey, void (*at_highest)(void));

void estimates_before_eviction(void);
void estimates_renumber_rows(const RowId *new_ids);

#endif
