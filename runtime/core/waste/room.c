#include "waste/room.h"
#include "heap/block_pages.h"
#include "heap/pools.h"
#include "ledger/touched.h"

enum { MALLOC_HEADER = sizeof(size_t) };

int64_t
room_for_size(size_t size)
{
    return _Py_SIZE_ROUND_UP(size + (size > PYMALLOC_LARGEST ? MALLOC_HEADER : 0), PYMALLOC_STEP);
}

int64_t
room_of_block(const void *block, size_t size)
{
    const PoolHeader *pool = size <= PYMALLOC_LARGEST ? pool_around((uintptr_t)block) : NULL;
    if (pool) {
        return pool_block_size(pool);
    }
    int64_t untouched = size < SMALLEST_FOLLOWED ? 0 : untouched_in((uintptr_t)block, size);
    return _Py_SIZE_ROUND_UP(size + MALLOC_HEADER, PYMALLOC_STEP) - untouched;
}

void
each_block_of(PyObject *object, void (*each)(const void *block, size_t size))
{
    size_t before = preheader_size(Py_TYPE(object));
    each((char *)object - before, before + object_size(object));
    each_storage_block(object, each);
}

static int64_t sum;

static void
add_block(const void *block, size_t size)
{
    sum += block ? room_of_block(block, size) : 0;
}

int64_t
room_of_object(PyObject *object)
{
    sum = 0;
    each_block_of(object, add_block);
    return sum;
}
