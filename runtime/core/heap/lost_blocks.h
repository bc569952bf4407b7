/* Finds the blocks that are lost: those that the program can never free, since it has no pointer to them.
 *
 * Calling a block lost blames a library. So all the rest of the process's memory is searched first, and any
 * word that may point to the block clears it. */
#ifndef APROF_HEAP_LOST_BLOCKS_H
#define APROF_HEAP_LOST_BLOCKS_H

#include "heap/blocks.h"

/* Visits the counted blocks that the graph lacks, with whether each is lost. */
void each_unreached_block(const AddressSet *objects, const WalkRequest *request,
                          void (*each)(Block *block, bool is_lost));

#endif
