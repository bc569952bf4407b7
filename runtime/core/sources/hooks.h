/* Puts the ledger's hooks into the allocator chains of Python and NumPy, and takes them out. */
#ifndef APROF_SOURCES_HOOKS_H
#define APROF_SOURCES_HOOKS_H

#include "ledger/ledger.h"

void hooks_install(void);
void hooks_remove(void);

/* Whether allocations still come through; another tool may have put its own allocator back.
 * If they do not, this drops the pending block, whose memory may be gone. */
bool hooks_are_reached(void);
EXTERN bool hooks_were_displaced;

#endif
