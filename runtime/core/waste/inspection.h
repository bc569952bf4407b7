/* Looks for waste among the objects of a walk, and writes clues for `explain`. Like heap/, this folder runs
 * only in the walker. Each other header here describes its clues. */
#ifndef APROF_WASTE_INSPECTION_H
#define APROF_WASTE_INSPECTION_H

void inspect_objects(void); /* call it when the objects have their names and their dominators */

#endif
