/* Splits a process's resident size into anonymous memory and the rest, for resident_size.c on a coarse
 * kernel. */
#ifndef APROF_PLATFORM_LINUX_COARSE_SIZE_H
#define APROF_PLATFORM_LINUX_COARSE_SIZE_H

#include "platform/rough_size.h"

/* `resident` is the process's total, just read. Threads and processes may share `split` without a lock. */
RoughSize coarse_size_of(int listed_id, int64_t resident, LastSplit *split);

#endif
