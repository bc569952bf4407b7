/* What an open probe does: it turns the object on the stack, if new here, into the site's result.
 *
 * A probe evaluates `object in ()`. That does nothing in stock Python, so instrumented code runs
 * anywhere; while the profiler is on, the tuple type's containment slot leads here.
 * A display such as `[a, b]` can make nothing but its result, so its probe stays shut. */
#ifndef APROF_SOURCES_PROBES_H
#define APROF_SOURCES_PROBES_H

void probes_connect(void);
void probes_disconnect(void);

#endif
