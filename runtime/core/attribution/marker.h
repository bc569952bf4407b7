/* Reads the marker: the bytes constant that the rewriter adds to a code object to say where its probes
 * are. marker.py describes the layout. */
#ifndef APROF_ATTRIBUTION_MARKER_H
#define APROF_ATTRIBUTION_MARKER_H

#include "cpython/compat.h"

enum { PROBE_UNITS = 5 + CONTAINS_OP_CACHE_UNITS };

/* One 2-byte code unit of bytecode that has probes. */
typedef struct {
    uint32_t original; /* this code unit's index before rewriting */
    /* Links an instruction and its probe. An instruction with a probe has the index of the probe's first
     * unit, each unit of a probe has the index of the instruction, and all other units have 0. */
    uint32_t partner;
} Unit;

PyObject *marker_of(PyCodeObject *code); /* borrowed; NULL if the code has none */
int marker_flags(PyObject *marker);      /* 0 for NULL */

/* Fills in `units`, which must be all zeros. Returns false, with the units partly written, if the marker does
 * not describe this bytecode. */
bool marker_read(Unit *units, uint32_t unit_count, PyObject *marker, const uint8_t *bytecode);

#endif
