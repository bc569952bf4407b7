/* Marks the core's own calls into the C library, so that the hooks on malloc pass them through. */
#ifndef APROF_PLATFORM_OWN_CALLS_H
#define APROF_PLATFORM_OWN_CALLS_H

#include "platform/compiler.h"

/* Wraps a call into libc that may allocate, and so reach the hooks on malloc. Those hooks must not enter the
 * core while it is in the middle of changing a table. For example, qsort() allocates, and so does the hook
 * that memray puts on mmap(). */
#define OWN_CALL(call)                                                          \
    ({                                                                          \
        __attribute__((cleanup(end_own_call), unused)) int outer = own_calls++; \
        call;                                                                   \
    })

/* How many OWN_CALLs are under way. It is volatile because compilers assume that malloc reads no variable of
 * ours, and would drop the increment. */
EXTERN THREAD_LOCAL volatile int own_calls;

static inline void
end_own_call(const int *outer)
{
    own_calls = *outer;
}

#endif
