#include "base/memory.h"
#include <stdio.h>

enum { RESERVE_SIZE = 4 << 20 };

bool memory_exhausted;
static void *reserve;

void
memory_hold_reserve(void)
{
    if (!reserve) {
        reserve = malloc(RESERVE_SIZE);
    }
    memory_exhausted = false;
}

void *
alloc_resized(void *memory, size_t size)
{
    void *result = realloc(memory, size);
    if (!result) {
        memory_exhausted = true;
        free(reserve);
        reserve = NULL;
        if (!(result = realloc(memory, size))) {
            fputs("aprof: out of memory\n", stderr);
            abort();
        }
    }
    return result;
}

void *
alloc_zeroed(size_t size)
{
    void *result = calloc(1, size);
    return result ? result : memset(alloc_resized(NULL, size), 0, size);
}
