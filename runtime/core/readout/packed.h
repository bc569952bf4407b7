/* A long series of structs in some 15 bytes each. As Python objects, the ledger's rows are several times as
 * large as the ledger, which is still there while they are exported. Python iterates over the series as often
 * as it likes, and gets one struct at a time. */
#ifndef APROF_READOUT_PACKED_H
#define APROF_READOUT_PACKED_H

#include "cpython/compat.h"
#include "base/map.h"

enum { MAX_PACKED_FIELDS = 32 };

typedef struct {
    PyTypeObject *item_type;
    Py_ssize_t field_count, item_count;
    PyObject *bytes;   /* a bytearray; NULL after a failure */
    PyObject *objects; /* a list of the values that are not small numbers, each once */
    Map object_codes;
    uint64_t previous[MAX_PACKED_FIELDS];
} Packer;

int packed_prepare(void);

Packer packer_begin(PyTypeObject *item_type);
/* Takes over a new reference to a struct, or NULL. On any failure, clears `bytes`. */
void packer_add(Packer *packer, PyObject *item);
/* Returns the series, or NULL if anything has failed. */
PyObject *packer_end(Packer *packer);

#endif
