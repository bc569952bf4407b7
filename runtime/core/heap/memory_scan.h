/* Reads the process's memory without knowing what is in it. It keeps to private mappings, since a
 * shared one may be a device's, and in a long range to the pages that have been used. */
#ifndef APROF_HEAP_MEMORY_SCAN_H
#define APROF_HEAP_MEMORY_SCAN_H

#include "heap/scratch.h"
#include "platform/mappings.h"

typedef struct {
    Mapping *items;
    size_t count;
} Mappings;

EXTERN Mappings mappings; /* the private ones */

/* Call it before the walker maps any memory of its own. */
void memory_scan_begin(const WalkRequest *request);

const Mapping *mapping_at(uintptr_t address); /* or NULL */

/* Visits the parts of a range that can be read and may hold something. `each` must not call this again. */
void each_readable_part(uintptr_t start, uintptr_t end, void (*each)(uintptr_t start, uintptr_t end));

#endif
