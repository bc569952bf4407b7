/* A lock for short stretches inside malloc's hooks. A mutex would take a second atomic instruction to
 * release, in every malloc and free. */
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
