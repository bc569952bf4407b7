/* A long series of structs in some 15 bytes each. As Python objects, the ledger's rows are several times as
 * large as the ledger, which is still there while they are exported. Python iterates over the series as often
 * as it likes, and gets one struct at a time.
 *
 * Other threads wait while a series is packed, and not while it is read. So packing makes no object for a
 * number, a place or a stack. */
#ifndef APROF_READOUT_PACKED_H
#define APROF_READOUT_PACKED_H

#include "readout/exporter.h"

enum { MAX_PACKED_FIELDS = 32 };

typedef struct {
    Exporter *exporter;
    PyTypeObject *item_type;
    Py_ssize_t field_count, item_count;
    PyObject *bytes;   /* a bytearray; NULL after a failure */
    PyObject *recipes; /* a bytearray of what places and stacks are made from */
    PyObject *objects; /* a list of the other values, each once, and of None for each recipe */
    Map object_codes, stack_codes;
    uint64_t *text_codes, *place_codes; /* by id; NULL until needed, or if memory has run out */
    uint64_t previous[MAX_PACKED_FIELDS];
} Packer;

int packed_prepare(void);

Packer packer_begin(Exporter *exporter, PyTypeObject *item_type);

/* Each gives the code of a field's value. On any failure they clear `bytes`. */
typedef uint64_t FieldCode;
FieldCode code_of_number(int64_t number);
FieldCode code_of_object(Packer *packer, PyObject *value); /* takes over a new reference, or NULL */
FieldCode code_of_text(Packer *packer, Text text);
FieldCode code_of_place(Packer *packer, uint32_t site);
FieldCode code_of_stack(Packer *packer, Stack stack);

/* Adds a struct, from designated initializers for its fields' codes. */
#define AS_CODE(field, doc) FieldCode field;
#define PACK(packer, FIELDS, ...)                                                \
    do {                                                                         \
        struct {                                                                 \
            FIELDS(AS_CODE)                                                      \
        } item = {__VA_ARGS__};                                                  \
        packer_add(packer, (FieldCode *)&item, sizeof item / sizeof(FieldCode)); \
    } while (0)

void packer_add(Packer *packer, const FieldCode *codes, size_t count);

/* Returns the series, or NULL if anything has failed. */
PyObject *packer_end(Packer *packer);

#endif
