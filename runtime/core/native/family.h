/* Finds the moment at which a launched program's processes together have the largest footprint.
 *
 * They share a board, a small mapped file on which each has a place. Any of them may add up all their sizes,
 * which it reads from the kernel, and post a new peak. Each of the others notices that before it next changes
 * much, and only then records its rows. So an idle process has nothing to do, and a killed one needs no care.
 *
 * The sum is of the processes' shares of their pages, which are slow to read. Between two rounds of such
 * readings, it follows their anonymous memory. Whatever else happens meanwhile, such as an exit or the
 * copying of a shared page, can only leave the sum too low, so no peak is ever made up. */
#ifndef APROF_NATIVE_FAMILY_H
#define APROF_NATIVE_FAMILY_H

#include "native/process_size.h"

typedef struct {
    int64_t at_ns, footprint; /* since the epoch; of the whole program */
    /* This process's anonymous bytes then, with the shared memory that it had filled. 0 if it had no part. */
    int64_t level;
} JointPeak;

/* ---- With the native lock ---- */

bool family_open(const char *path); /* the file must exist, and forks inherit the board */

/* Takes a place, if there is a board. If no other process has one, `so_far` becomes the joint peak. Returns
 * whether it has a place. */
bool family_join(ProcessSize size, int64_t own, JointPeak so_far);
void family_leave(void); /* family_peak() then goes on returning the last peak that this process was in */

void family_forget_peak(void);

/* Posts what the kernel does not tell the others: the profiler's own bytes, and `filled`. */
void family_post(ProcessSize size, int64_t own);

/* Adds the processes up. `passed` is by how much this one was larger a moment ago. After it has `copied`
 * much, this also takes a round of slow readings, unless that would hold it up for long. */
void family_look(int64_t passed, int64_t copied);

JointPeak family_peak(void);

/* ---- For the watcher, without the lock ---- */

/* Adds the processes up if no other has just done so. Returns the nanoseconds until it is to be called again.
 * A round ends early once `must_stop` returns true. */
int64_t family_watch(bool (*must_stop)(void));

#endif
