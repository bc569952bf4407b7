/* Marks the core's own calls into the C library, so that the hooks on malloc pass them through. */
#ifndef APROF_PLATFORM_OWN_CALLS_H
#define APROF_PLATFORM_OWN_CALLS_H

#include "platform/compiler.h"

/* For a call into libc that may reach the hooks for malloc, which must not enter the core while it is
 * changing a table. qsort() allocates, and so does the hook that memray puts on mmap. */
#define OWN_CALL(call)                                                          \
    ({                                                                          \
        __attribute__((cleanup(end_own_call), unused)) int outer = own_calls++; \
        call;                                                                   \
    })

/* Volatile, since compilers assume that malloc reads no variable. */
EXTERN THREAD_LOCAL volatile int own_calls;

static inline void
end_own_call(const int *outer)
{
    own_calls = *outer;
}

#endif
