/* Puts the ledger's hooks into the allocator chains of Python and NumPy, and takes them out. */
#ifndef APROF_SOURCES_HOOKS_H
#define APROF_SOURCES_HOOKS_H

#include "ledger/invariants.h"
#include "ledger/ledger.h"

void hooks_install(void);
void hooks_install_native(void); /* until hooks_remove() */
void hooks_remove(void);

/* Whether allocations still reach the hooks: another tool may have put back the allocator that it found.
 * If they do, this commits the pending block. If not, it drops the block, which may have been freed
 * unseen. */
bool hooks_are_reached(void);
EXTERN bool hooks_were_displaced;

/* Called as an event begins. The books cannot balance once the hooks have missed events. */
HOT void
check_at_intervals(void)
{
    if (IS_CHECKED && holds_main_gil() && !hooks_were_displaced) {
        invariants_count_event();
    }
}

#endif
