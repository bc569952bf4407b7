/* Reads the marker: the bytes constant that the rewriter adds to a code object to say where its probes
 * are. marker.py describes the layout. */
#ifndef APROF_ATTRIBUTION_MARKER_H
#define APROF_ATTRIBUTION_MARKER_H

#include "cpython/compat.h"

enum { PROBE_UNITS = 5 + CONTAINS_OP_CACHE_UNITS };

/* What rewriting inserted: a probe or an EXTENDED_ARG. Positions are in 2-byte code units. */
typedef struct {
    uint32_t at;
    uint32_t site;  /* the instruction whose result the probe examines, or NO_SITE */
    uint32_t shift; /* the units that this one and those before it take */
} Insertion;
#define NO_SITE UINT32_MAX

typedef struct {
    Insertion *items; /* in order */
    uint32_t count;
    uint32_t reach; /* no probe is further than this from its instruction */
} Insertions;

PyObject *marker_of(PyCodeObject *code);  /* borrowed; NULL if the code has none */
int marker_flags(PyObject *marker);       /* 0 for NULL */
uint32_t marker_length(PyObject *marker); /* the number of insertions; 0 for NULL */

/* Fills in `insertions`, whose `items` must have room. Returns false, and leaves it empty, if the marker does
 * not describe this bytecode. */
bool marker_read(Insertions *insertions, PyObject *marker, PyObject *bytecode);

uint32_t unit_outside_probe(const Insertions *insertions, uint32_t unit); /* in a probe, its instruction */
uint32_t unit_before_rewriting(const Insertions *insertions, uint32_t unit);
uint32_t probe_of_unit(const Insertions *insertions, uint32_t unit); /* 0 if the instruction has none */

#endif
