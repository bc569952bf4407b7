#include "attribution/collection_delay.h"
#include "attribution/activity.h"

/* Collections are postponed by setting the young generation's count this far below zero, from where it will
 * not reach any threshold. Disabling the collector would be worse: enabling it afterwards could undo another
 * thread's gc.disable(). */
enum { COLLECTION_DELAY = 1 << 28 };

int collection_delays[DELAY_SORTS];
static THREAD_LOCAL int delays_of_thread[DELAY_SORTS];

void
collection_delay_renew(void)
{
    static int count_before;
    int *count = young_object_count(interpreter.main);
    bool is_wanted = collection_delays[FOR_ALL_THREADS] || delays_of_thread[FOR_OWN_THREAD];
    if (is_wanted && *count >= 0) {
        count_before = *count;
        *count = -COLLECTION_DELAY;
        fast_path.thread = NO_FAST_THREAD; /* so that the program's next allocation can end the delay */
    }
    else if (!is_wanted && *count < 0) {
        *count = count_before; /* or the profiler's objects would set off a collection later */
    }
}

void
collection_delay_add(DelaySort sort, int change)
{
    collection_delays[sort] += change, delays_of_thread[sort] += change;
    fast_path.thread = NO_FAST_THREAD;
    collection_delay_renew();
}

void
collection_delay_forget_other_threads(void)
{
    if (memcmp(collection_delays, delays_of_thread, sizeof collection_delays)) {
        memcpy(collection_delays, delays_of_thread, sizeof collection_delays);
        collection_delay_renew();
    }
}
