#include "heap/scratch.h"
#include "platform/process_copy.h"

WalkResult *result;
volatile uint64_t progress;
PyTypeObject *volatile current_type;

/* Each stack is a mapping of its own, so a smaller start would save little and cost more remapping. */
enum { FIRST_CAPACITY = 1024 };

void
finish_walk(WalkStatus status)
{
    result->status = status;
    process_copy_exit();
}

static void *
checked(void *pages)
{
    if (!pages) {
        finish_walk(WALK_OUT_OF_MEMORY);
    }
    return pages;
}

void *
scratch(size_t size)
{
    return checked(process_copy_map(size ?: 1));
}

void
scratch_release(void *memory, size_t size)
{
    if (memory) {
        process_copy_unmap(memory, size ?: 1);
    }
}

void *
scratch_grow(void *memory, size_t *capacity, size_t item_size)
{
    size_t size = *capacity * item_size;
    *capacity = memory ? 2 * *capacity : FIRST_CAPACITY;
    return memory ? checked(process_copy_remap(memory, size, 2 * size)) : scratch(*capacity * item_size);
}

static uint32_t *
slot_of(const Numbering *numbering, Key key)
{
    uint64_t hash = key.a * 0x9e3779b97f4a7c15 + key.b * 0xc2b2ae3d27d4eb4f + key.c * 0x165667b19e3779f9;
    for (size_t i = (hash ^ hash >> 29) * 0xbf58476d1ce4e5b9 >> 32;; i++) {
        uint32_t *slot = &numbering->slots[i & numbering->mask];
        if (!*slot) {
            return slot;
        }
        const Key *found = &numbering->keys.items[*slot - 1];
        if (found->a == key.a && found->b == key.b && found->c == key.c) {
            return slot;
        }
    }
}

uint32_t
number_of_key(Numbering *numbering, Key key)
{
    if (UNLIKELY(2 * numbering->keys.count >= numbering->mask)) {
        RELEASE_ARRAY(numbering->slots, numbering->mask + 1);
        numbering->mask = numbering->slots ? 2 * numbering->mask + 1 : FIRST_CAPACITY - 1;
        NEW_ARRAY(numbering->slots, numbering->mask + 1);
        for (uint32_t i = 0; i < numbering->keys.count; i++) {
            *slot_of(numbering, numbering->keys.items[i]) = i + 1;
        }
    }
    uint32_t *slot = slot_of(numbering, key);
    if (!*slot) {
        PUSH(numbering->keys, key);
        *slot = numbering->keys.count;
    }
    return *slot - 1;
}

uint32_t
find_key(const Numbering *numbering, Key key)
{
    return numbering->slots ? *slot_of(numbering, key) - 1 : NO_KEY;
}
