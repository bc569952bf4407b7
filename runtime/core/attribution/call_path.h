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

/* `callers` must be the same in every call until call_path_forget(). Returns false if the stack is too deep
 * to keep, or has no frame that can be shown. */
bool call_path_attribute(Frame *innermost, uint32_t callers, Attribution *found);

void call_path_forget(void); /* when an instruction's address may come to mean something else */

#endif
