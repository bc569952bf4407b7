#define _GNU_SOURCE
#include "platform/clock.h"
#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int64_t
clock_ns(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) ? 0 : now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

int64_t
monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

int64_t
coarse_monotonic_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC_COARSE);
}

int64_t
wall_clock_ns(void)
{
    return clock_ns(CLOCK_REALTIME);
}

int64_t
process_cpu_ns(void)
{
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

/* The clock's id is built from the kernel's id of the thread, the way that pthread_getcpuclockid() builds it.
 * Unlike a pthread_t, a kernel id is safe to use after the thread has ended. */
int64_t
thread_cpu_ns(unsigned long native_id)
{
    return native_id ? clock_ns((clockid_t)(~(unsigned)native_id << 3 | 6)) : 0;
}

int64_t
thread_kernel_ns(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage)
               ? 0
               : usage.ru_stime.tv_sec * INT64_C(1000000000) + usage.ru_stime.tv_usec * 1000;
}

void
pause_for(long nanoseconds)
{
    int saved_errno = errno;
    syscall(SYS_nanosleep, &(struct timespec){0, nanoseconds}, NULL);
    errno = saved_errno;
}
