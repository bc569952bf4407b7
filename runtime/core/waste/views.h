/* Finds arrays and buffers that only small views keep alive. The clue `views` has the `count` of such bases
 * whose views are in one field, their `bytes`, those of the `largest`, the `view_bytes` that are in use, how
 * many `views` there are, and the `base_type`. */
#ifndef APROF_WASTE_VIEWS_H
#define APROF_WASTE_VIEWS_H

#include "waste/fields.h"

void note_if_view(const Seen *seen); /* takes a NumPy array or a memoryview */
void write_views(void);

#endif
