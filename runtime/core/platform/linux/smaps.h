/* Reads /proc/PID/smaps, the only file in which a coarse kernel tells anonymous memory from files. */
#ifndef APROF_PLATFORM_LINUX_SMAPS_H
#define APROF_PLATFORM_LINUX_SMAPS_H

#include "platform/mappings.h"

/* A coarse kernel counts anonymous memory in aligned pieces of this size, as far as the mapping has them. */
enum { COARSE_PIECE = 2 << 20 };

typedef struct {
    Mapping mapping;
    bool is_writable, is_main_stack;
    int64_t resident, anonymous;
} MappingSize;

/* Visits all mappings in the order of their addresses. It allocates nothing, and takes about 20 microseconds
 * for each. An id of 0 means this process. */
void each_mapping_size(int listed_id, void (*each)(const MappingSize *size, void *argument), void *argument);

#endif
