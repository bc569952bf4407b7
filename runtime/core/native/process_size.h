/* Tells which of this process's pages it is the one to count, so that a sum over processes has each page
 * once.
 *
 * A page counts for the process that first wrote it. So a forked worker borrows the pages that it still
 * shares with its parent, and the reader of a shared segment borrows those that another process filled. Only
 * a slow reading shows what is shared. It is taken when a quick one shows that something has changed.
 *
 * Call these functions with the native lock. */
#ifndef APROF_NATIVE_PROCESS_SIZE_H
#define APROF_NATIVE_PROCESS_SIZE_H

#include "cpython/compat.h"
#include "platform/resident_size.h"

typedef struct {
    Resident resident;
    /* Anonymous pages, with swap, and the shared memory that this process filled. It does not change when an
     * inherited page is copied, so its growth is all new memory. */
    int64_t made;
    int64_t inherited; /* the part of `made` that an ancestor made, and that is still shared */
    int64_t filled;    /* the part of `made` that is shared memory */
    int64_t borrowed;  /* `inherited`, and the shared memory that others filled */
    int64_t shared;    /* all pages that other processes map too, but for those of files */
    int64_t file_backed, journal;
    int64_t page_faults;
    bool shares_anonymous;
} ProcessSize;

/* With `is_for_readout` it spares no time to be up to date. All zeros if the kernel does not tell. */
ProcessSize process_size_now(bool is_for_readout);

/* On a coarse kernel, takes these bytes of what came with the fork for this process's own. */
void process_size_adopt(int64_t bytes);

bool process_size_init(void);              /* call it as the core loads; false, with errno set, on failure */
void process_size_note_walker(int change); /* a walker shares all anonymous pages, as a fork would */

#endif
