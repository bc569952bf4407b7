/* The watcher is a thread that reads the resident size every few milliseconds and reports changes. It also
 * keeps an eye on the program's other processes. It never takes the GIL, and it sleeps while all are idle.
 * Call these functions with the GIL, and without the native lock. */
#ifndef APROF_NATIVE_WATCHER_H
#define APROF_NATIVE_WATCHER_H

#include "cpython/compat.h"
#include "platform/resident_size.h"

typedef enum { RESIDENT_IS_STEADY, RESIDENT_HAS_CHANGED, WATCHER_WILL_SLEEP } WatcherEvent;

/* `callback` runs on the watcher's thread after each reading. After WATCHER_WILL_SLEEP, the callback must
 * arrange for watcher_wake() to be called when the program next does something. It returns the most
 * nanoseconds that may pass before the next reading, a limit that does not apply while the watcher sleeps. */
bool watcher_start(int64_t (*callback)(WatcherEvent event, RoughSize size));
void watcher_stop(void);
bool watcher_is_running(void);
uintptr_t watcher_stack(void); /* an address in its outermost frame, or 0 if it is not running */
void watcher_wake(void);       /* any thread may call this one, also with the native lock */

#endif
