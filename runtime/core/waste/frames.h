/* Says where the program is. The clue `frame` has a running frame's `id`, its `thread`, and the fields of a
 * `Place`. A thread's ids rise from its outermost frame, and the main thread has the highest. The clue
 * `modules` has the `names` and `files` of the modules that are in scope. */
#ifndef APROF_WASTE_FRAMES_H
#define APROF_WASTE_FRAMES_H

#include "heap/scratch.h"

/* Visits the frames that have a clue. */
void write_frames(void (*each)(Frame *frame, uint32_t id));
void write_modules(void);

#endif
