/* Finds the objects to walk: those that the collector tracks, that running code holds or that the ledger has
 * indexed, and everything that those refer to. */
#ifndef APROF_HEAP_DISCOVERY_H
#define APROF_HEAP_DISCOVERY_H

#include "heap/blocks.h"

void discover_objects(AddressSet *objects, ObjectsWithWords *roots, const WalkRequest *request);

#endif
