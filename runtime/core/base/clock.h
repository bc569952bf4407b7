/* The monotonic clock. */
#ifndef APROF_BASE_CLOCK_H
#define APROF_BASE_CLOCK_H

#include "base/macros.h"

int64_t monotonic_ns(void);

#endif
