/* File locks that are held by a memory mapping instead of a descriptor.
 *
 * A descriptor would be unreliable: the program may close descriptors that it did not open, and its forks
 * inherit them. The program has no reason to unmap a mapping, a mapping can be withheld from forks, and it
 * goes away when the process dies or calls exec. */
#ifndef APROF_PLATFORM_FILE_LOCK_H
#define APROF_PLATFORM_FILE_LOCK_H

#include "platform/compiler.h"

/* Each takes a lock on one byte, and returns the mapping that holds it. On failure they return NULL and set
 * errno, which is EAGAIN if the lock is held already. */
void *file_lock_take(const char *path, int64_t byte);
void *file_lock_take_global(int64_t key); /* on a file that every process can open */
/* A copy of the process that inherited the mapping goes on holding the lock. */
void file_lock_drop(void *mapping);
void file_lock_keep_from_forks(void *mapping);

#endif
