/* Reads the marker: the bytes constant that the rewriter adds to a code object to say where its probes
 * are. marker.py describes the layout. */
#ifndef APROF_ATTRIBUTION_MARKER_H
#define APROF_ATTRIBUTION_MARKER_H

#include "attribution/sites.h"

PyObject *marker_of(PyCodeObject *code); /* borrowed; NULL if the code has none */
int marker_flags(PyObject *marker);      /* 0 for NULL */

/* Fills in function->units, which must be all zeros. A NULL marker means code without probes.
 * Returns false, with the units partly written, if the marker does not describe this bytecode. */
bool marker_read(Function *function, PyObject *marker, const uint8_t *bytecode);

#endif
