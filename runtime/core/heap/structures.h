/* A structure is the blocks that were first reached from one object, such as a tree or a connection's pages.
 *
 * One stale pointer from a structure into another would make all of the second look shared. But libraries
 * share only what has a count of references. So where that can be told, only a pointer to such a block is
 * believed. */
#ifndef APROF_HEAP_STRUCTURES_H
#define APROF_HEAP_STRUCTURES_H

#include "heap/block_pointers.h"

/* Returns how many strong and weak pointers of C++ lead to a block, or 0 if it does not count them. */
uint32_t cpp_reference_count(const Block *block);

/* These are about the holder that is being read. */
void join_structure(Block *unreached);
void note_pointer_to_reached(uintptr_t address, uintptr_t word, const Block *target);
bool can_share(uintptr_t word, const Block *target);

/* Whether a block's own pointers say that it belongs to another structure or another library. */
bool belongs_elsewhere(uintptr_t address, uintptr_t word, const Block *unreached);

/* Where a block's own pointers lead: to other structures, to both or neither, or to the holder's. */
typedef enum { POINTS_ELSEWHERE, UNDECIDED, POINTS_BACK } Tie;

Tie tie_to_holder(const Block *unreached);

#endif
