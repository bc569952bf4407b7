/* Sums the objects by path, type and ledger row, and writes the heaviest paths to the result. The objects of
 * a path that is too light to list are added to its longest listed prefix, so every total stays exact. */
#ifndef APROF_HEAP_SUMMARY_H
#define APROF_HEAP_SUMMARY_H

#include "heap/result.h"

void summarize_objects(const WalkRequest *request);

#endif
