#include "attribution/stacks.h"
#include "base/map.h"

static const uint32_t fixed[] = {[STACK_EMPTY] = 0, [STACK_OVERFLOW] = 1, SITE_OVERFLOW};
enum { FIRST_STORED = sizeof fixed / sizeof *fixed };

static VECTOR(uint32_t) stored;
static Map stacks_by_hash;

const uint32_t *
stack_frames(Stack stack)
{
    return stack < FIRST_STORED ? fixed + stack : stored.items + (stack - FIRST_STORED);
}

Stack
stack_intern(Frame *frame, uint32_t depth, uint64_t hash)
{
    if (!hash) {
        return STACK_EMPTY;
    }
    Stack stack = map_get(&stacks_by_hash, hash);
    if (stack) {
        return stack;
    }
    if (stacks_by_hash.used >= MAX_STACKS || stored.count >= MAX_STACK_FRAMES) {
        return STACK_OVERFLOW;
    }
    uint32_t start = VECTOR_PUSH(stored, 0);
    for (; frame && depth && !memory_exhausted; frame = frame->previous) {
        CachedSite *cached = site_cache_get(frame);
        if (cached->verdict != HIDDEN) {
            VECTOR_PUSH(stored, cached->site->id);
            depth--;
        }
    }
    stored.items[start] = stored.count - start - 1;
    map_put(&stacks_by_hash, hash, start + FIRST_STORED);
    return start + FIRST_STORED;
}

void
stacks_clear(void)
{
    VECTOR_CLEAR(stored);
    map_clear(&stacks_by_hash);
}
