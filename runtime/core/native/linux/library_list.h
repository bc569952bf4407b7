/* Reads the dynamic linker's list of loaded libraries, without ever waiting long for its lock.
 *
 * glibc holds a lock throughout dl_iterate_phdr(). threadpoolctl, which scikit-learn uses, calls that
 * function with a Python callback, so the lock's holder may be waiting for the GIL. If the GIL's holder then
 * waited for the lock, the two would deadlock. Only one thread at a time may call these functions. */
#ifndef APROF_NATIVE_LINUX_LIBRARY_LIST_H
#define APROF_NATIVE_LINUX_LIBRARY_LIST_H

#include "cpython/compat.h"
#include <link.h>

enum { LIST_IS_BUSY = -1 };

/* Call it as the core loads: the loader just took the lock, so it is not stuck. */
void library_list_init(void);

/* Like dl_iterate_phdr(), but returns LIST_IS_BUSY if another thread keeps holding the lock. No library can
 * be loaded or unloaded while that thread holds it. */
int library_list_each(int (*visit)(struct dl_phdr_info *info, size_t size, void *argument), void *argument);

/* While a thread has the lock, its own calls of dl_iterate_phdr() cannot wait. musl calls no one back under
 * its lock, so there the first is always true. */
bool library_list_try_lock(void);
void library_list_unlock(void);

#endif
