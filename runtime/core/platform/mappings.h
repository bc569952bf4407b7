/* Lists the parts of this process's address space that it can write to, or read. */
#ifndef APROF_PLATFORM_MAPPINGS_H
#define APROF_PLATFORM_MAPPINGS_H

#include "platform/compiler.h"

typedef enum {
    ANONYMOUS_MAPPING,
    MAIN_HEAP_MAPPING, /* what brk() has given */
    SHARED_MAPPING,    /* what is written there, other processes can see */
    OTHER_MAPPING,     /* of a file or a device, or the main thread's stack */
} MappingSort;

typedef struct {
    uintptr_t start, end;
    MappingSort sort;
} Mapping;

/* These visit them in the order of their addresses, and allocate nothing. */
void each_writable_mapping(void (*each)(Mapping mapping, void *argument), void *argument);
void each_readable_mapping(void (*each)(Mapping mapping, void *argument), void *argument);

/* ---- Only these sizes tell anonymous memory from files on a coarse kernel. ---- */

/* A coarse kernel counts anonymous memory in aligned pieces of this size, as far as the mapping has them. */
enum { COARSE_PIECE = 2 << 20 };

typedef struct {
    Mapping mapping;
    bool is_readable, is_writable, is_main_stack;
    int64_t resident, anonymous;
} MappingSize;

/* Visits all mappings in the order of their addresses. It allocates nothing, and takes about 20 microseconds
 * for each. An id of 0 means this process. */
void each_mapping_size(int listed_id, void (*each)(const MappingSize *size, void *argument), void *argument);

#endif
