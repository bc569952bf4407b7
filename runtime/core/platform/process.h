/* The running process: its id, its forks and its symbols. */
#ifndef APROF_PLATFORM_PROCESS_H
#define APROF_PLATFORM_PROCESS_H

#include "platform/compiler.h"

int process_id(void);
int parent_process_id(void);
bool process_is_fork(void); /* whether it was forked, and has not run another program since */
bool process_has_children(void);
bool process_handles_termination(void);      /* whether it has a handler for SIGTERM */
bool process_is_listed(int listed_id);       /* false once it has ended and been reaped */
void *process_find_symbol(const char *name); /* among the global symbols of all loaded code; NULL if absent */

/* Registers handlers to run around every fork, unless *is_registered says that this was done already. Returns
 * false, with errno set, on failure. The `before` handlers run in the reverse order of registration, and the
 * other two in that order. Any of them may be NULL. */
bool call_around_forks(bool *is_registered, void (*before)(void), void (*in_parent)(void),
                       void (*in_child)(void));

#endif
