/* Decides when the accounts are settled and resident memory is checked, by which thread, and who is blamed.
 *
 * Both change rows, so they need the GIL. Its holder does them at its next event, or as its running call
 * returns. While nobody holds it, any thread can block it and do them itself, so that the journal and the
 * timeline keep up with a long call. */
#ifndef APROF_NATIVE_SCHEDULER_H
#define APROF_NATIVE_SCHEDULER_H

#include "native/accounts.h"

EXTERN bool is_counting_native; /* changed with the GIL and the native lock, so either serves to read it */

/* ---- With the GIL, and without the native lock ---- */

void scheduler_begin(void); /* from here on, resident memory is recorded */
void scheduler_begin_native(void);
void scheduler_end(void);
void flush_for_readout(void);
void flush_for_new_window(void);

/* The watcher steps aside for a fork. A child gets none until it has threads or unexplained memory anyway. */
void scheduler_allow_watcher(bool is_allowed);
void scheduler_defer_watcher(void);

void native_before_eviction(void); /* keeps the native lock until the next */
void native_after_eviction(const RowId *new_ids);

/* ---- With the native lock ---- */

/* After an account has changed. `holder` is the calling thread if it holds the GIL, or else NULL. */
void flush_after_event(PyThreadState *holder, bool is_large);
void scheduler_note_library_call(Context *context);             /* needs the GIL too */
void flush_after_wait(PyThreadState *holder, Context *context); /* likewise */

enum { EVENTS_BETWEEN_FLUSHES = 4096 };

/* Whether flush_after_event() would do nothing after one more small event without the GIL. */
HOT bool
can_defer_flush(void)
{
    return accounts.events >= 2 && (accounts.events + 1) % EVENTS_BETWEEN_FLUSHES;
}

#endif
