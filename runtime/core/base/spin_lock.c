#include "base/spin_lock.h"
#include <errno.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { TRIES_BETWEEN_PAUSES = 1000 };

void
pause_for(long nanoseconds)
{
    int saved_errno = errno;
    syscall(SYS_nanosleep, &(struct timespec){0, nanoseconds}, NULL);
    errno = saved_errno;
}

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
