/* The core's own threads. */
#ifndef APROF_BASE_THREADS_H
#define APROF_BASE_THREADS_H

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel lets a join return just before it stops counting the thread, and a fork or an unshare that came
 * next would still see it. The thread sets `native_id` itself. */
static inline void
join_and_wait_until_gone(pthread_t thread, const pid_t *native_id)
{
    pthread_join(thread, NULL);
    for (int i = 0; i < 100000 && syscall(SYS_tgkill, getpid(), *native_id, 0) == 0; i++) {
        sched_yield();
    }
}

#endif
