#include "base/memory.h"
#include <malloc.h>

enum { RESERVE_SIZE = 4 << 20 };

_Thread_local volatile int own_calls;
bool memory_exhausted;
static void *reserve; /* never touched, so it is not resident, and is not counted */
static int64_t held;

typedef struct {
    void **blocks;
    size_t count, capacity;
} Postponed;

static _Thread_local Postponed postponed;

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

static bool
make_room_to_postpone(size_t capacity)
{
    void **blocks = own_realloc(postponed.blocks, capacity * sizeof *blocks);
    if (blocks) {
        postponed = (Postponed){blocks, postponed.count, capacity};
    }
    return blocks;
}

void
frees_postpone(void)
{
    make_room_to_postpone(postponed.capacity + 64);
}

size_t
frees_postponed(void)
{
    return postponed.count;
}

void
frees_catch_up(void)
{
    Postponed list = postponed;
    postponed = (Postponed){0};
    for (size_t i = 0; i < list.count; i++) {
        own_free(list.blocks[i]);
    }
    own_free(list.blocks);
}

void
own_free(void *memory)
{
    if (postponed.blocks &&
        (postponed.count < postponed.capacity || make_room_to_postpone(2 * postponed.capacity))) {
        postponed.blocks[postponed.count++] = memory;
        return;
    }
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
