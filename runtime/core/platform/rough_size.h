/* The types of resident_size.h that the reading on a coarse kernel uses too. */
#ifndef APROF_PLATFORM_ROUGH_SIZE_H
#define APROF_PLATFORM_ROUGH_SIZE_H

#include "platform/compiler.h"

/* A cheap reading, which does not tell shared memory from files. */
typedef struct {
    int64_t anonymous, mapped;
} RoughSize;

/* On a coarse kernel, how a process's size was last split into those two. All zeros asks for a new split. */
typedef struct {
    int64_t resident, mapped;
    int64_t highest; /* of the anonymous memory, in any split */
    int64_t next_at;
} LastSplit;

#endif
