/* Lists the references that an object or a running frame holds, once for each time that it is included in a
 * reference count. Those are the references that tp_traverse reports, plus the ones that it leaves out
 * because they cannot form a cycle. */
#ifndef APROF_HEAP_REFERENCES_H
#define APROF_HEAP_REFERENCES_H

#include "heap/address_set.h"
#include "heap/sizes.h"

/* The addresses of the fields and stack slots that graph_builder.c has inferred to be references. */
EXTERN AddressSet inferred_references;

void each_reference(PyObject *object, EachReference each);
void each_hidden_reference(PyObject *object, EachReference each); /* those that the collector does not see */
void each_reference_of_frame(Frame *frame, EachReference each);

#endif
