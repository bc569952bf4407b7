#include "base/memory.h"
#include <malloc.h>

enum { RESERVE_SIZE = 4 << 20 };

_Thread_local volatile int own_calls;
bool memory_exhausted;
static void *reserve; /* never touched, so it is not resident, and is not counted */
static int64_t held;

static void *
counted(void *memory, int64_t size_before)
{
    __atomic_fetch_add(&held, (int64_t)malloc_usable_size(memory) - size_before, __ATOMIC_RELAXED);
    return memory;
}

void *
own_malloc(size_t size)
{
    return counted(OWN_CALL(malloc(size)), 0);
}

void *
own_calloc(size_t count, size_t size)
{
    return counted(OWN_CALL(calloc(count, size)), 0);
}

void *
own_realloc(void *memory, size_t size)
{
    int64_t size_before = malloc_usable_size(memory);
    void *result = OWN_CALL(realloc(memory, size));
    return result ? counted(result, size_before) : NULL;
}

void
own_free(void *memory)
{
    counted(NULL, malloc_usable_size(memory));
    OWN_CALL(free(memory));
}

int64_t
own_bytes(void)
{
    return __atomic_load_n(&held, __ATOMIC_RELAXED);
}

void
memory_hold_reserve(void)
{
    if (!reserve) {
        reserve = OWN_CALL(malloc(RESERVE_SIZE));
    }
    memory_exhausted = false;
}

void
memory_ran_out(void)
{
    memory_exhausted = true;
    OWN_CALL(free(reserve));
    reserve = NULL;
}

void *
alloc_resized(void *memory, size_t size)
{
    void *result = own_realloc(memory, size);
    if (!result) {
        memory_ran_out();
        result = own_realloc(memory, size);
    }
    return result;
}

void *
alloc_zeroed(size_t size)
{
    void *result = own_calloc(1, size);
    if (!result && (result = alloc_resized(NULL, size))) {
        memset(result, 0, size);
    }
    return result;
}
