/* Tells whether the dynamic linker looks a library's symbols up in the global scope first.
 *
 * It does not for a library that was loaded with RTLD_DEEPBIND, or for that library's new dependencies. Their
 * malloc may then be another than the program's, and a block from one must never reach the other's free. */
#ifndef APROF_NATIVE_LINUX_LOOKUP_ORDER_H
#define APROF_NATIVE_LINUX_LOOKUP_ORDER_H

#include "cpython/compat.h"
#include <link.h>

void lookup_order_init(void); /* as the core loads */

/* For the library with this dynamic section, while the list of libraries is locked. False if it is unknown.
 */
bool looks_in_global_scope_first(const ElfW(Dyn) * dynamic);

#endif
