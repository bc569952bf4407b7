/* Tells whether the dynamic linker resolves a library's symbols in the global scope first.
 *
 * It does not for a library that was loaded with RTLD_DEEPBIND, nor for the dependencies loaded with that
 * library. Such a library may use a different malloc from the program's, and a block from one malloc must
 * never reach the other's free. */
#ifndef APROF_NATIVE_LINUX_LOOKUP_ORDER_H
#define APROF_NATIVE_LINUX_LOOKUP_ORDER_H

#include "cpython/compat.h"
#include <link.h>

void lookup_order_init(void); /* call it as the core loads */

/* Takes the library's dynamic section. Call it while the list of libraries is locked. Returns false if the
 * answer is unknown. */
bool looks_in_global_scope_first(const ElfW(Dyn) * dynamic);

#endif
