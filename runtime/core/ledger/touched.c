#include "ledger/touched.h"

void
touched_add(Map *table, uintptr_t address, size_t size, uint32_t owner, bool is_resized)
{
    touched_remove(table, address);
    Touched *block = map_put_new(table, address, sizeof *block);
    if (block) {
        *block = (Touched){.size = size, .touched_at_fork = is_resized ? size : 0, .owner = owner};
    }
}

void
touched_remove(Map *table, uintptr_t address)
{
    own_free((void *)map_pop(table, address));
}

void
touched_note_fork(Map *table)
{
    MAP_EACH(item, table) {
        Touched *block = (Touched *)item->value;
        block->touched_at_fork =
            block->touched > block->touched_at_fork ? block->touched : block->touched_at_fork;
    }
}

void
touched_measure(Touched *block, uintptr_t address, PageReader *reader)
{
    if (block->touched < block->size) {
        PageBytes bytes = page_reader_count(reader, address, block->size);
        int64_t most = bytes.exclusive + block->touched_at_fork;
        block->touched = bytes.present < most ? bytes.present : most;
    }
    block->is_measured = true;
}

static bool
free_if_all_touched(uint64_t value)
{
    Touched *block = (Touched *)value;
    bool is_all_touched = block->touched == block->size;
    own_free(is_all_touched ? block : NULL);
    return is_all_touched;
}

void
touched_update(Map *table, int64_t least, PageReader *reader, void (*each)(uintptr_t, const Touched *))
{
    bool any_is_done = false;
    MAP_EACH(item, table) {
        Touched *block = (Touched *)item->value;
        if (!block->is_measured || block->size - block->touched >= least) {
            touched_measure(block, item->key, reader);
        }
        any_is_done |= block->touched == block->size;
        each(item->key, block);
    }
    if (any_is_done) {
        map_remove_if(table, free_if_all_touched);
    }
}
