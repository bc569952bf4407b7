#include "base/vector.h"

void *
vector_grown(void *items, uint32_t count, uint32_t *capacity, size_t item_size)
{
    uint32_t wanted = count + count / 2 + 2 * VECTOR_SLACK;
    void *grown = alloc_resized(NULL, items, wanted * item_size);
    if (!grown) {
        return items;
    }
    *capacity = wanted;
    return grown;
}
