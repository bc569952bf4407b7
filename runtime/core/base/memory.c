#include "base/memory.h"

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

void
memory_ran_out(void)
{
    memory_exhausted = true;
    free(reserve);
    reserve = NULL;
}

void *
alloc_resized(void *memory, size_t size)
{
    void *result = realloc(memory, size);
    if (!result) {
        memory_ran_out();
        result = realloc(memory, size);
    }
    return result;
}

void *
alloc_zeroed(size_t size)
{
    void *result = calloc(1, size);
    if (!result && (result = alloc_resized(NULL, size))) {
        memset(result, 0, size);
    }
    return result;
}
