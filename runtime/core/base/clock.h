/* Clocks, in nanoseconds. */
#ifndef APROF_BASE_CLOCK_H
#define APROF_BASE_CLOCK_H

#include "base/macros.h"

int64_t monotonic_ns(void);
int64_t coarse_monotonic_ns(void); /* cheaper to read, and moves every few milliseconds */
int64_t process_cpu_ns(void);
int64_t thread_cpu_ns(unsigned long native_id); /* 0 if there is no such thread */

#endif
