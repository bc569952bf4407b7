/* Puts the ledger's hooks into the allocator chains of Python and NumPy, and takes them out. */
#ifndef APROF_HOOKS_INSTALLATION_H
#define APROF_HOOKS_INSTALLATION_H

#include "hooks/allocators.h"
#include "ledger/events.h"
#include "ledger/invariants.h"
#include "ledger/pending.h"

void hooks_install(void);
void hooks_install_native(void); /* until hooks_remove() */
void hooks_remove(void);

/* Whether allocations still reach the hooks: another tool may have put back the allocator that it found.
 * If they do, this commits the pending block. If not, it drops the block, which may have been freed
 * unseen. */
bool hooks_verify_and_commit(void);

#endif
