#include "spares.h"

enum { STACK_ITEMS = SPARE_STACK_BYTES / sizeof(Spare) };

Spares spares;
static Spare stacks[SIZE_CLASSES][STACK_ITEMS] __attribute__((aligned(SPARE_STACK_BYTES)));

void
spares_begin(bool keep)
{
    spares.kept = keep;
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        /* A top that is the last item, and has no block, is both empty and full. */
        spares.tops[i] = &stacks[i][keep ? 0 : STACK_ITEMS - 1];
        spares.tops[i]->block = NULL;
    }
}

void
spares_keep_large(const PyMemAllocatorEx *under, Spare spare, size_t size)
{
    Spare old = spares.large;
    spares.large = spare;
    spares.large_size = size;
    if (old.block) {
        *old.slot = 0;
        record_release((Record *)map_pop(&records, (uint64_t)old.block));
        under->free(under->ctx, old.block);
    }
}

void
spares_release(const PyMemAllocatorEx *under)
{
    for (size_t size = SMALLEST_BLOCK; size <= SIZE_CLASSES * SMALLEST_BLOCK; size += SMALLEST_BLOCK) {
        for (Spare spare; (spare = spare_take(size)).block;) {
            under->free(under->ctx, spare.block);
        }
    }
    spares_keep_large(under, (Spare){0}, 0);
}
