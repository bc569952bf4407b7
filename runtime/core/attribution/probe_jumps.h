/* Opens and closes probes. The rewriter puts a jump over each probe; opening the probe sets that jump's
 * distance to 0 in the live bytecode. */
#ifndef APROF_ATTRIBUTION_PROBE_JUMPS_H
#define APROF_ATTRIBUTION_PROBE_JUMPS_H

#include "attribution/site_cache.h"

void probe_open(Frame *frame, CachedSite *cached);
void probe_jumps_close(Code *code); /* closes all of the code's probes */

/* Between these two, code objects hash and compare as if every probe were closed. */
void probe_jumps_begin(void);
void probe_jumps_end(void);

void probe_jumps_check(const Code *code); /* only in a checking build */

#endif
