/* A sampling profiler. A native thread chooses each instant without the GIL, makes the holder
 * let go at its next check, and then reads every thread's frames while none can move. */
#ifndef APROF_TIME_SAMPLER_H
#define APROF_TIME_SAMPLER_H

#include "cpython/compat.h"

/* `thread` is the one thread to sample, or 0 for all. */
int sampler_start(int64_t interval_ns, bool cpu_time, unsigned long thread);

/* Around a fork, which Python warns about while another thread exists. */
void sampler_pause(void);
int sampler_resume(void);

bool sampler_is_running(void);
PyObject *sampler_read(void);
void sampler_stop(void);

#endif
