/* Compares the objects that stand for a value and cannot change: strings, bytes, numbers, and tuples of them.
 * Only a hash of each is kept. */
#ifndef APROF_WASTE_VALUES_H
#define APROF_WASTE_VALUES_H

#include "heap/shapes.h"

/* A longer tuple, list or dict is a collection, and a shorter one may be a record with a column for each
 * item. */
enum { LONGEST_RECORD = 64 };

/* Returns 0 unless the object is such a value. Two with the same hash could replace each other. */
uint64_t value_hash(PyObject *object);

bool is_first_with_hash(uint64_t hash);
void forget_hashes(void);

#endif
