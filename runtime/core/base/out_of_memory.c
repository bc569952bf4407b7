#include "base/out_of_memory.h"

/* Room for 32 of the pool's slabs or 16 of the index's leaves, to finish one event with. */
enum { RESERVE_SIZE = 4 << 20 };

bool memory_exhausted;
static void *reserve; /* never touched, so it is not resident */

void
memory_hold_reserve(void)
{
    if (!reserve) {
        reserve = own_pages_alloc(RESERVE_SIZE, false);
    }
    memory_exhausted = false;
}

void
memory_ran_out(void)
{
    memory_exhausted = true;
    void *pages = __atomic_exchange_n(&reserve, NULL, __ATOMIC_RELAXED);
    if (pages) {
        own_pages_free(pages, RESERVE_SIZE);
    }
}

void *
alloc_resized(Pool **pool, void *memory, size_t size)
{
    void *result = pool_resize(pool, memory, size);
    if (!result) {
        memory_ran_out();
        result = pool_resize(pool, memory, size);
    }
    return result;
}

void *
alloc_zeroed(Pool **pool, size_t size)
{
    return alloc_resized(pool, NULL, size);
}
