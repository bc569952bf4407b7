/* Maps a walk's result, and keeps it from using up the address space that `ulimit -v` leaves the program. */
#ifndef APROF_HEAP_RESULT_PAGES_H
#define APROF_HEAP_RESULT_PAGES_H

#include "heap/result.h"

/* Returns NULL, with errno set, unless there is address space for the result and for the program to go on. */
WalkResult *result_map(void);

/* Unmaps what the tables do not use. Call it once the walker has ended. */
void result_trim(WalkResult *shared);

/* Acts on each range that is still mapped. The gaps that trimming left may belong to others by now. */
void result_each_part(WalkResult *shared, bool is_trimmed, void (*act)(void *pages, size_t size));

#endif
