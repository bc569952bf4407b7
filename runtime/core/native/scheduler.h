/* Decides when the accounts are flushed and resident memory is checked, which thread does that, and which
 * context is the suspect for any growth.
 *
 * Both jobs change rows, so they need the GIL. The GIL's holder does them at its next event, or when its
 * running call returns. While nobody holds the GIL, any thread can block it and do the jobs itself, so that
 * the journal and the timeline keep up during a long call. */
#ifndef APROF_NATIVE_SCHEDULER_H
#define APROF_NATIVE_SCHEDULER_H

#include "native/accounts.h"

/* Written under both the GIL and the native lock, so either is enough to read it. */
EXTERN bool is_counting_native;

/* ---- With the GIL, and without the native lock ---- */

void scheduler_begin(void); /* starts recording resident memory */
void scheduler_begin_native(void);
void scheduler_end(void);
void flush_for_readout(void);
void flush_for_new_window(void);
void scheduler_before_fork(void); /* for the walker's; stopping the watcher for a fork calls it too */

/* See native/family.h. The first returns false, with errno set, if the board cannot be opened. */
bool scheduler_join_family(const char *path);
void scheduler_leave_family(void);

/* The first stops the watcher thread, as is needed around a fork, or allows it again. The second is for a
 * worker process, which then gets no watcher until it has other threads anyway, or much unexplained
 * memory. */
void scheduler_allow_watcher(bool is_allowed);
void scheduler_defer_watcher(void);

void native_before_eviction(void); /* takes the native lock, and holds it until native_after_eviction() */
void native_after_eviction(const RowId *new_ids);

/* ---- With the native lock ---- */

/* Call it after an account has changed. `holder` is the calling thread if it holds the GIL, and otherwise
 * NULL. */
void flush_after_event(PyThreadState *holder, bool is_large);
/* Call it before a large block or mapping is given up, with `holder` as above. */
void check_before_release(PyThreadState *holder, size_t size);
void scheduler_note_library_call(Context *context);             /* needs the GIL too */
void flush_after_wait(PyThreadState *holder, Context *context); /* needs the GIL too */

/* A thread without the GIL tries to flush after this many events. That keeps the journal current during a
 * long call, and spreads the cost of a flush thinly. */
enum { EVENTS_BETWEEN_FLUSHES = 4096 };

/* Whether flush_after_event() would do nothing after one more small event without the GIL, so that the caller
 * may skip it. */
HOT bool
can_defer_flush(void)
{
    return accounts.events >= 2 && (accounts.events + 1) % EVENTS_BETWEEN_FLUSHES;
}

#endif
