/* Notices when a coroutine switches to a greenlet, so that the greenlet's allocations can be charged to the
 * `await` that they are for. See attribution/frames.h. */
#ifndef APROF_HOOKS_GREENLETS_H
#define APROF_HOOKS_GREENLETS_H

int greenlets_init(void);
void greenlet_hooks_install(void); /* does nothing until greenlet has been imported */
void greenlet_hooks_remove(void);

#endif
