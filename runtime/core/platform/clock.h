/* Clocks, in nanoseconds. */
#ifndef APROF_PLATFORM_CLOCK_H
#define APROF_PLATFORM_CLOCK_H

#include "platform/compiler.h"

int64_t monotonic_ns(void);
int64_t coarse_monotonic_ns(void); /* cheaper to read, and moves every few milliseconds */
int64_t process_cpu_ns(void);
int64_t thread_cpu_ns(unsigned long native_id); /* 0 if there is no such thread */

/* Sleeps for less than a second. Unlike in nanosleep(), the thread cannot be cancelled meanwhile, as it
 * cannot be in malloc. It keeps errno. */
void pause_for(long nanoseconds);

#endif
