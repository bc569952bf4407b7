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

/* Verifies that allocations still reach the hooks, since another tool may have restored the allocator that it
 * found when it started. If they do, this commits the pending block and returns true. If not, it discards the
 * pending block, which may have been freed unseen. */
bool hooks_verify_and_commit(void);

#endif
