/* Packs a long sequence of structs into some 15 bytes each. Python can iterate over the sequence any number
 * of times, and gets one struct at a time.
 *
 * As Python objects, the rows would take several times the memory of the ledger, which still exists during
 * the export. Also, other threads have to wait while the rows are packed, but not while they are unpacked. So
 * packing creates no object for a number, a place or a stack. */
#ifndef APROF_READOUT_PACKED_H
#define APROF_READOUT_PACKED_H

#include "readout/exporter.h"

/* Room for the largest struct, LedgerRow. Each field needs a bit in an item's mask. */
enum { MAX_PACKED_FIELDS = 32 };

typedef struct {
    Exporter *exporter;
    PyTypeObject *item_type;
    Py_ssize_t field_count, item_count;
    PyObject *bytes;   /* a bytearray; NULL after a failure */
    PyObject *recipes; /* a bytearray of the data from which places and stacks are built */
    PyObject *objects; /* a list of the other distinct values, with a None for each recipe's result */
    Map object_codes, stack_codes;
    uint64_t *text_codes, *place_codes; /* by id; NULL until needed, or if memory has run out */
    uint64_t previous[MAX_PACKED_FIELDS];
} Packer;

int packed_prepare(void);

Packer packer_begin(Exporter *exporter, PyTypeObject *item_type);

/* Each returns the code that stands for a field's value. On any failure they clear the packer's `bytes`. */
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
