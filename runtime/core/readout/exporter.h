/* Turns the core's texts, sites and stacks into Python objects, for the readouts of the ledger, the
 * sampler and the tracer. */
#ifndef APROF_READOUT_EXPORTER_H
#define APROF_READOUT_EXPORTER_H

#include "readout/structs.h"
#include "attribution/stacks.h"
#include "base/map.h"

/* Caches one Python object for each text, site and stack, however many rows use it. The collector is off from
 * export_begin() to export_end(), so that no finalizer can run and change the tables during a loop over
 * them. */
typedef struct {
    PyObject **texts, **places; /* by id; if NULL for lack of memory, objects are not shared */
    uint32_t text_count, place_count;
    Map stacks;
    int collector_was_enabled;
} Exporter;

/* `place_type` is a named tuple class, with any of PLACE_FIELDS in any order. On failure this returns -1
 * with an exception set, and changes nothing. */
int export_configure(PyTypeObject *place_type, PyObject *opcode_names);

PyTypeObject *place_class(void); /* NULL until then */

Exporter export_begin(void);
void export_end(Exporter *exporter);

/* These return new references, or NULL with an exception set. */
PyObject *export_text(Exporter *exporter, Text text);
PyObject *export_place(Exporter *exporter, uint32_t site);
PyObject *export_stack(Exporter *exporter, Stack stack);

/* A copy of a site's description, except for its three texts. It stays valid after the site is freed. */
typedef struct {
    int first_line, first_column, line, column, end_line, end_column, pc, opcode;
} Position;

Position position_of(const Site *site);
/* Takes over the references to the texts, which may be NULL. */
PyObject *place_at(PyObject *function, PyObject *module, PyObject *file, Position position);
PyObject *untracked(PyObject *tuple); /* hides a tuple from the collector and returns it; accepts NULL */

/* Appends `item` and takes over its reference. If `item` is NULL or appending fails, this clears *list. */
void append_or_clear(PyObject **list, PyObject *item);

#endif
