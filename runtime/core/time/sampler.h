/* A sampling profiler. A native timer thread waits without the GIL until a sample is due, and asks the GIL's
 * holder to release it at its next check. The timer thread then takes the GIL, and reads every thread's
 * frames while none of them can change. */
#ifndef APROF_TIME_SAMPLER_H
#define APROF_TIME_SAMPLER_H

#include "cpython/compat.h"

/* `thread` is the one thread to sample, or 0 for all. */
int sampler_start(int64_t interval_ns, bool cpu_time, unsigned long thread);

/* These stop and restart the timer thread around a fork, because Python warns about forking while another
 * thread exists. */
void sampler_pause(void);
int sampler_resume(void);

bool sampler_is_running(void);
PyObject *sampler_read(void);
void sampler_stop(void);

#endif
