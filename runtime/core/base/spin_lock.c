#include "base/spin_lock.h"
#include "platform/clock.h"

/* Critical sections are short, so a waiter spins first. It sleeps now and then in case the holder has been
 * descheduled. */
enum { TRIES_BETWEEN_PAUSES = 1000 };

void
spin_lock_take(bool *is_taken)
{
    for (unsigned tries = 1; PEEK(*is_taken) || __atomic_exchange_n(is_taken, true, __ATOMIC_ACQUIRE);
         tries++) {
        if (tries % TRIES_BETWEEN_PAUSES == 0) {
            pause_for(1); /* timer slack stretches this to about 50 microseconds */
        }
    }
}
