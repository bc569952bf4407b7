/* Locks on a byte of a file that a mapping holds, and no descriptor.
 *
 * A program may close descriptors that it did not open, and its forks inherit them. A mapping is safe from
 * the first, can be kept from the second, and ends when the process dies or calls exec. */
#ifndef APROF_PLATFORM_FILE_LOCK_H
#define APROF_PLATFORM_FILE_LOCK_H

#include "platform/compiler.h"

/* Returns the mapping, or NULL with errno set: to EAGAIN if another holds the lock. */
void *file_lock_take(const char *path, int64_t byte);
void *file_lock_take_global(int64_t key); /* on a file that every process can open */
void file_lock_drop(void *mapping); /* a copy of the process that has the mapping goes on holding the lock */
void file_lock_keep_from_forks(void *mapping);

#endif
