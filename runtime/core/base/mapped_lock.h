/* Locks on a byte of a file that a mapping holds, and no descriptor.
 *
 * A program may close descriptors that it did not open, and its forks inherit them. A mapping is safe from
 * the first, can be kept from the second, and ends when the process dies or calls exec. */
#ifndef APROF_BASE_MAPPED_LOCK_H
#define APROF_BASE_MAPPED_LOCK_H

#include <sys/types.h>

/* Returns the mapping, or NULL with errno set: to EAGAIN if another holds the lock. */
void *mapped_lock_take(const char *path, off_t byte);
void
mapped_lock_drop(void *mapping); /* a copy of the process that has the mapping goes on holding the lock */
void mapped_lock_keep_from_forks(void *mapping);

#endif
