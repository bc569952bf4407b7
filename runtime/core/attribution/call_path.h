/* The call stack of the last allocation, kept so that the next one need look up only the frames that changed.
 *
 * Nothing tells the core that a frame has returned, so every frame that an answer depends on is compared with
 * what was kept. That is far cheaper than reading the stack anew: the frames' addresses come from an array,
 * so no load waits for another, and there is nothing to look up or to hash. */
#ifndef APROF_ATTRIBUTION_CALL_PATH_H
#define APROF_ATTRIBUTION_CALL_PATH_H

#include "attribution/site_cache.h"

/* What reading the whole stack would find. */
typedef struct {
    Frame *charged;
    Site *site;
    Text via, package;
    Cause cause;
    uint64_t stack, callees; /* as stack_hash() and callees_read() would give them */
} Attribution;

/* Returns false if the stack is too deep to keep, or has no frame that can be shown. */
bool call_path_attribute(Frame *innermost, Attribution *found);

/* A hash of everything in the stack that an attribution depends on, or 0 if that is too much to keep. It
 * spares the work for the innermost frame, which moves the most. No signature outlasts call_path_forget(). */
uint64_t call_path_signature(const Frame *innermost);

/* For when an instruction's address may come to mean something else, or `detail.callers` changes. */
void call_path_forget(void);

#endif
