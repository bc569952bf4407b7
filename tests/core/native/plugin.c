/* A plain library that can be unloaded. Optimised, each of its functions is one jump: a tail call. */
#include <stdlib.h>

void *
plugin_make(size_t size)
{
    return malloc(size);
}

void
plugin_drop(void *block)
{
    free(block);
}
