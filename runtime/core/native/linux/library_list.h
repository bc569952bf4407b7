/* Reads the dynamic linker's list of loaded libraries, without ever waiting long for it.
 *
 * glibc holds a lock throughout dl_iterate_phdr(). threadpoolctl, which scikit-learn uses, calls that with a
 * callback in Python, so the lock's holder may be waiting for the GIL. If the GIL's holder then waited for
 * the lock, both would wait for ever. One thread at a time may call these. */
#ifndef APROF_NATIVE_LINUX_LIBRARY_LIST_H
#define APROF_NATIVE_LINUX_LIBRARY_LIST_H

#include "cpython/compat.h"
#include <link.h>

enum { LIST_IS_BUSY = -1 };

void library_list_init(void); /* as the core loads, which has just needed the lock anyway */

/* Like dl_iterate_phdr(), but returns LIST_IS_BUSY if another thread keeps the lock. Meanwhile, no other
 * thread can load or unload a library either. */
int library_list_each(int (*visit)(struct dl_phdr_info *info, size_t size, void *argument), void *argument);

#endif
