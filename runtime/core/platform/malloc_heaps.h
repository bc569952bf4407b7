/* Finds out how much freed memory the system's malloc keeps. Only a copy of the process may ask, since the
 * answer comes from giving that memory back. The call never returns if another thread held one of malloc's
 * locks when the copy was made. */
#ifndef APROF_PLATFORM_MALLOC_HEAPS_H
#define APROF_PLATFORM_MALLOC_HEAPS_H

#include "platform/compiler.h"

typedef struct {
    int64_t arenas;    /* 0 if this malloc cannot be asked */
    int64_t trimmable; /* the bytes that malloc_trim(0) returns to the system */
    int64_t scattered; /* the free bytes that it cannot, since they share their pages with live blocks */
    int64_t at_ends;   /* the free bytes at the ends of threads' arenas, which it does not shorten */
} MallocHeaps;

MallocHeaps malloc_heaps_by_trimming(void);

/* Whether a block may have a mapping to itself. glibc gives a large block its own mapping, with a 16-byte
 * header, and unmaps it when the block is freed. */
HOT bool
may_be_mapping(uintptr_t address)
{
    return address % 4096 == 16;
}

#endif
