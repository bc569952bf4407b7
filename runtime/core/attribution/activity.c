#include "attribution/activity.h"
#include "base/map.h"

THREAD_LOCAL ThreadActivity thread_activity;
static PyThreadState *const decoy = (PyThreadState *)2;
FastPath fast_path = {.thread = NO_FAST_THREAD, .running_thread = &decoy};

typedef union {
    Activity activity;
    uint64_t bits;
} Packed;

static Map activities; /* from a stack's id to its Packed activity, unless that is all zeros */

void
fast_path_interrupt(void)
{
    POKE(fast_path.frees, false);
    POKE(fast_path.running_thread, &decoy);
    __atomic_store_n(&fast_path.is_interrupted, true, __ATOMIC_SEQ_CST);
}

void
fast_path_end_interruption(void)
{
    __atomic_store_n(&fast_path.is_interrupted, false, __ATOMIC_SEQ_CST);
    POKE(fast_path.running_thread, interpreter.running_thread);
}

void
activity_init(void)
{
    map_make_room(&activities); /* allocate now, so that own work is still recognized when memory is short */
}

Activity
activity_of_stack(const PyThreadState *thread)
{
    return (Packed){.bits = thread ? map_get(&activities, stack_id(thread)) : 0}.activity;
}

Activity
activity_add(Activity change)
{
    fast_path.thread = NO_FAST_THREAD;
    StackId stack = interpreter.layout_is_known ? stack_id_ensured(attached_thread()) : 0;
    if (!stack) {
        memory_exhausted |= interpreter.layout_is_known;
        return (Activity){0};
    }
    Packed before = {.bits = map_get(&activities, stack)}, after = before;
    after.activity.own_work += change.own_work;
    after.activity.import += change.import;
    if (!after.bits) {
        map_pop(&activities, stack);
    }
    else if (!map_put(&activities, stack, after.bits)) {
        return (Activity){0};
    }
    thread_activity.busy_stacks += !!after.bits - !!before.bits;
    thread_activity.own_stacks += !!after.activity.own_work - !!before.activity.own_work;
    return (Activity){-change.own_work, -change.import};
}
