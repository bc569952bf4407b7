/* Collects the objects: those that the collector tracks, that running code holds or that the ledger has, and
 * all that they lead to. */
#ifndef APROF_HEAP_DISCOVERY_H
#define APROF_HEAP_DISCOVERY_H

#include "heap/address_set.h"

void discover_objects(AddressSet *objects, const WalkRequest *request);

#endif
