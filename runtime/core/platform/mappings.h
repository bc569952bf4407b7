/* Lists the parts of this process's address space that it can write to. */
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

/* Visits them in the order of their addresses. It allocates nothing. */
void each_writable_mapping(void (*each)(Mapping mapping, void *argument), void *argument);

#endif
