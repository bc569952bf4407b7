/* Clocks, in nanoseconds. */
#ifndef APROF_PLATFORM_CLOCK_H
#define APROF_PLATFORM_CLOCK_H

#include "platform/compiler.h"

int64_t monotonic_ns(void);
int64_t coarse_monotonic_ns(void); /* cheaper to read, and moves every few milliseconds */
int64_t wall_clock_ns(void);       /* since the epoch */
int64_t process_cpu_ns(void);
int64_t thread_cpu_ns(unsigned long native_id); /* 0 if the thread has ended */
int64_t thread_kernel_ns(void);                 /* the caller's time in the kernel, to a few milliseconds */

/* Sleeps for less than a second, and preserves errno. Unlike nanosleep(), this is not a cancellation point.
 * The hooks call it from inside malloc, where a thread must not be cancelled. */
void pause_for(long nanoseconds);

#endif
