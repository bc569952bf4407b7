/* Postpones automatic collections while the profiler works, so that its objects set none off, and so that no
 * finalizer runs in the middle of its work. An explicit gc.collect() still works. */
#ifndef APROF_ATTRIBUTION_COLLECTION_DELAY_H
#define APROF_ATTRIBUTION_COLLECTION_DELAY_H

#include "cpython/compat.h"

/* The profiler's own thread can work for long, in turns with the program, whose garbage would pile up
 * meanwhile. So while the hooks see who allocates, a delay of that thread holds only in its own turns. */
typedef enum { FOR_ALL_THREADS, FOR_OWN_THREAD, DELAY_SORTS } DelaySort;

EXTERN int collection_delays[DELAY_SORTS];

void collection_delay_add(DelaySort sort, int change);
/* Call it after a pause: gc.collect() in another thread ends the delay. */
void collection_delay_renew(void);
void collection_delay_forget_other_threads(void); /* in a fork */

/* The hooks call it before an allocation that takes the general path. */
HOT void
collection_delay_follow_thread(void)
{
    if (UNLIKELY(collection_delays[FOR_OWN_THREAD])) {
        collection_delay_renew();
    }
}

#endif
