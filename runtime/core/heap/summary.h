/* Adds the objects up by path, type and origin, and writes the heaviest paths to the result. A lighter path's
 * objects go to the longest part of it that is listed, so every total stays exact. */
#ifndef APROF_HEAP_SUMMARY_H
#define APROF_HEAP_SUMMARY_H

#include "heap/result.h"

void summarize_objects(const WalkRequest *request);

#endif
