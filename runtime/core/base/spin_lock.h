/* A lock for short critical sections inside the hooks on malloc. Releasing it is a plain store, whereas a
 * mutex would add a second atomic instruction to every malloc and free. */
#ifndef APROF_BASE_SPIN_LOCK_H
#define APROF_BASE_SPIN_LOCK_H

#include "platform/compiler.h"

void spin_lock_take(bool *is_taken);

HOT void
spin_lock_release(bool *is_taken)
{
    __atomic_store_n(is_taken, false, __ATOMIC_RELEASE);
}

#endif
