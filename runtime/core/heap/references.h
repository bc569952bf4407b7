/* Lists the references that an object or a running frame holds: one for each that is in a reference count.
 * That is what tp_traverse reports, and what the collector has no need to be told. */
#ifndef APROF_HEAP_REFERENCES_H
#define APROF_HEAP_REFERENCES_H

#include "heap/address_set.h"
#include "heap/sizes.h"

/* `key` is what a dict has the target under, or AS_KEY if the target is itself a key, or NULL. */
typedef void (*EachReference)(PyObject *target, PyObject *key);
#define AS_KEY ((PyObject *)1)

/* The addresses of fields and of stack slots that graph.c has found to be references. */
EXTERN AddressSet inferred_references;

void each_reference(PyObject *object, EachReference each);
void each_reference_of_frame(Frame *frame, EachReference each);

#endif
