/* What an open probe does: if the object on the stack was made by the probe's site, it claims the object
 * as that site's result.
 *
 * A probe evaluates `object in ()`. That does nothing in stock Python, so instrumented code runs anywhere;
 * while the profiler is on, the tuple type's containment slot leads here. */
#ifndef APROF_HOOKS_PROBES_H
#define APROF_HOOKS_PROBES_H

void probes_connect(void);
void probes_disconnect(void);

#endif
