#include "base/spin_lock.h"
#include "platform/clock.h"

enum { TRIES_BETWEEN_PAUSES = 1000 };

void
spin_lock_take(bool *is_taken)
{
    for (unsigned tries = 1; PEEK(*is_taken) || __atomic_exchange_n(is_taken, true, __ATOMIC_ACQUIRE);
         tries++) {
        if (tries % TRIES_BETWEEN_PAUSES == 0) {
            pause_for(1); /* the kernel makes it about 50 microseconds */
        }
    }
}
